#include "launcher/stopwatch.h"

#include <fcntl.h>
#include <stdlib.h>

#include "launcher/proc/proc.h"
#include "shared/util/clock.h"

/* A lap that is late by no more than this is never taken for a pause. */
#define LATENESS_MS 200
/* This applies instead where the kernel cannot tell a pause from a wait, as under gVisor. */
#define BLIND_LATENESS_MS 5000

/*
 * The file starts with the nanoseconds on a processor, and those in the queue for one. It stays
 * open, since a lap may come when the cell has no memory left.
 */
static int64_t read_wanted_ms(void)
{
    static int file = -1;
    char *rest = NULL;

    if (file < 0)
        file = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    const int64_t ran = strtoll(proc_read_again(file), &rest, 10);
    return ran > 0 ? (ran + strtoll(rest, NULL, 10)) / 1000000 : -1;
}

struct stopwatch stopwatch_start(void)
{
    return (struct stopwatch){clock_boot(), read_wanted_ms()};
}

int64_t stopwatch_lap(struct stopwatch *stopwatch, int64_t interval)
{
    const struct stopwatch before = *stopwatch;

    *stopwatch = stopwatch_start();
    const bool is_blind = before.wanted_ms < 0 || stopwatch->wanted_ms < 0;
    const int64_t explained =
        is_blind ? BLIND_LATENESS_MS : LATENESS_MS + stopwatch->wanted_ms - before.wanted_ms;
    const int64_t passed = stopwatch->lapped_at - before.lapped_at;
    return is_blind && passed > interval + explained ? interval
                                                     : time_min(passed, interval + explained);
}
