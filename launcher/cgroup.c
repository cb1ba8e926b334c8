#include "launcher/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/proc/proc.h"
#include "shared/util/clock.h"
#include "shared/util/file.h"

#define V2 "/sys/fs/cgroup/memory."
#define V1 "/sys/fs/cgroup/memory/memory."

/* The kernel counts in batches, and gives up on the last pages of files before it has them all. */
#define MARGIN ((int64_t)(4 * MIB))

static const struct version {
    const char *limit;
    const char *usage;
    const char *details;
    const char *kills;
} versions[] = {
    {V2 "max", V2 "current", V2 "stat", V2 "events"},
    {V1 "limit_in_bytes", V1 "usage_in_bytes", V1 "stat", V1 "oom_control"},
};

static struct {
    int64_t limit; /* 0 if there is none */
    int usage;
    int details;
} memory;

static int64_t figure(const char *details, const char *label)
{
    return time_max(proc_number_after(details, label), 0);
}

static struct cgroup_look look(void)
{
    const int64_t usage = strtoll(proc_read_again(memory.usage), NULL, 10);
    const char *details = proc_read_again(memory.details);
    const int64_t cached = figure(details, "\nactive_file ") + figure(details, "\ninactive_file ");

    return (struct cgroup_look){usage - cached, figure(details, "\npgfault ")};
}

void cgroup_setup(void)
{
    for (size_t i = 0; i < COUNT(versions); i++) {
        SCOPED(text_drop) char *limit = file_read_text(versions[i].limit, KIB);
        if (limit == NULL)
            continue;
        memory.limit = strtoll(limit, NULL, 10);
        memory.usage = open(versions[i].usage, O_RDONLY | O_CLOEXEC);
        memory.details = open(versions[i].details, O_RDONLY | O_CLOEXEC);
        (void)look(); /* the first read makes the kernel's buffers */
        return;
    }
}

int64_t cgroup_count_kills(void)
{
    int64_t count = -1;

    for (size_t i = 0; count < 0 && i < COUNT(versions); i++) {
        SCOPED(text_drop) char *text = file_read_text(versions[i].kills, 4 * KIB);
        count = proc_number_after(text, "\noom_kill ");
    }
    return count;
}

/* The faults show what was taken where one process has ended and another has grown in its place. */
int64_t cgroup_foresee(struct cgroup_look last, struct cgroup_look now)
{
    const int64_t touched = last.faults > 0 ? (now.faults - last.faults) * getpagesize() : 0;

    return now.held_bytes + time_max(now.held_bytes - last.held_bytes, touched);
}

bool cgroup_nears_limit(struct cgroup_look *last)
{
    const struct cgroup_look before = *last;

    if (memory.limit == 0)
        return false;
    *last = look();
    return cgroup_foresee(before, *last) + MARGIN > memory.limit;
}
