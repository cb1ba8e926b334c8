#include "launcher/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/proc/proc.h"
#include "shared/util/clock.h"
#include "shared/util/file.h"

#define V2 "/sys/fs/cgroup/memory."
#define V1 "/sys/fs/cgroup/memory/memory."

/* The kernel counts in batches, and gives up on the last pages of files before it has them all. */
#define MARGIN ((int64_t)(4 * MIB))
/* Version 1 shows a number beyond this if there is no limit. */
#define LIMIT_MAX (INT64_MAX / 2)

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
    int64_t limit; /* 0 unless the kernel keeps one */
    int usage;
    int details;
} memory;

static int64_t figure(const char *details, const char *label)
{
    return time_max(proc_number_after(details, label), 0);
}

struct cgroup_look cgroup_parse_look(int64_t usage, const char *details)
{
    const int64_t cached = figure(details, "\nactive_file ") + figure(details, "\ninactive_file ");

    return (struct cgroup_look){usage - cached, figure(details, "\npgfault ")};
}

static struct cgroup_look look(void)
{
    const int64_t usage = strtoll(proc_read_again(memory.usage), NULL, 10);

    return cgroup_parse_look(usage, proc_read_again(memory.details));
}

/* The watcher's stand-in has no details of its own, and the watcher waits for a dying process. */
static bool are_of_one_cgroup(int usage, int details)
{
    struct stat first;
    struct stat second;

    return fstat(usage, &first) == 0 && fstat(details, &second) == 0 &&
           first.st_dev == second.st_dev;
}

static void open_version(const struct version *version)
{
    SCOPED(text_drop) char *text = file_read_text(version->limit, KIB);
    const int64_t limit = text != NULL ? strtoll(text, NULL, 10) : 0;

    if (limit == 0 || limit > LIMIT_MAX)
        return;
    SCOPED(fd_drop) int usage = open(version->usage, O_RDONLY | O_CLOEXEC);
    SCOPED(fd_drop) int details = open(version->details, O_RDONLY | O_CLOEXEC);
    if (!are_of_one_cgroup(usage, details))
        return;
    memory.limit = limit;
    memory.usage = fd_take(&usage);
    memory.details = fd_take(&details);
    (void)look(); /* the first read makes the kernel's buffers */
}

void cgroup_setup(void)
{
    for (size_t i = 0; memory.limit == 0 && i < COUNT(versions); i++)
        open_version(&versions[i]);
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
