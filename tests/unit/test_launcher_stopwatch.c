#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "launcher/proc/proc.h"
#include "launcher/stopwatch.h"

#define INTERVAL 100
#define LATE_LAP 60000

static int64_t queued_ms;

/* Stands in for the kernel's account of the launcher. */
const char *proc_read_again(UNUSED int fd)
{
    static char text[64];

    (void)snprintf(text, sizeof(text), "1000000 %" PRId64 " 1\n", queued_ms * 1000000);
    return text;
}

static int64_t count_late_lap(int64_t time_in_queue)
{
    struct stopwatch stopwatch = stopwatch_start();

    stopwatch.lapped_at -= LATE_LAP;
    queued_ms += time_in_queue;
    return stopwatch_lap(&stopwatch, INTERVAL);
}

static void a_wait_for_a_processor_counts_and_a_pause_does_not(UNUSED void **state)
{
    assert_true(count_late_lap(LATE_LAP) >= LATE_LAP);
    assert_int_equal(count_late_lap(0), 300);
    assert_int_equal(count_late_lap(7000), 7300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_for_a_processor_counts_and_a_pause_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
