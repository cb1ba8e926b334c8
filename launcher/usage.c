#include "launcher/usage.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/descendants.h"
#include "launcher/proc/proc.h"
#include "shared/util/clock.h"
#include "shared/util/file.h"

/* Sampling may take one part in this many of the time. */
#define SAMPLING_SHARE 50

static LIST_HEAD(, usage) counting;

struct usage usage_prepare(void)
{
    return (struct usage){.kills_before = cgroup_count_kills(), .started_at = clock_boot()};
}

void usage_start(struct usage *usage, pid_t leader, rlim_t mark)
{
    usage->leader = leader;
    usage->mark = mark;
    LIST_INSERT_HEAD(&counting, usage, entry);
}

void usage_stop_clock(struct usage *usage)
{
    usage->duration = clock_boot() - usage->started_at;
}

static void raise_peak(struct usage *usage, int64_t bytes)
{
    if (bytes > usage->peak_bytes)
        usage->peak_bytes = bytes;
}

/* The command's processes. The caller frees them. */
static struct proc_share *find_processes(const struct usage *usage, size_t *count)
{
    SCOPED(directory_drop) DIR *processes = opendir("/proc");
    struct proc_share *found = NULL;

    *count = 0;
    for (pid_t pid = 0; processes != NULL && directory_next_number(processes, &pid);) {
        if (!descendants_include(usage->leader, usage->mark, pid))
            continue;
        found = reallocarray(found, *count + 1, sizeof(*found));
        REQUIRE(found != NULL);
        found[(*count)++] = (struct proc_share){.pid = pid};
    }
    return found;
}

static int64_t add_up(const struct usage *usage, int64_t (*measure)(pid_t pid), int64_t give_up_at)
{
    size_t count = 0;
    struct proc_share *processes = find_processes(usage, &count);
    int64_t total = 0;

    for (size_t i = 0; i < count && clock_boot() < give_up_at; i++)
        total += measure(processes[i].pid);
    free(processes);
    return total;
}

static int64_t anonymous_bytes(pid_t pid)
{
    SCOPED(text_drop) char *text = proc_read(pid, "status");

    return time_max(proc_number_after(text, "\nRssAnon:"), 0) * (int64_t)KIB;
}

/*
 * This serves for a process whose pages we may not see, such as another user's. It leaves out all
 * that may be shared: the pages of files, and as much as a fork may still have from its parent.
 */
static int64_t unshared_bytes(pid_t pid)
{
    struct proc_stat stat;

    if (!proc_stat(pid, &stat))
        return 0;
    return time_max(anonymous_bytes(pid) - (stat.has_execed ? 0 : anonymous_bytes(stat.parent)), 0);
}

static int64_t proportional_bytes(pid_t pid, UNUSED const void *context)
{
    SCOPED(text_drop) char *text = proc_read(pid, "smaps_rollup");

    if (text == NULL)
        return unshared_bytes(pid);
    return time_max(proc_number_after(text, "\nPss:"), 0) * (int64_t)KIB;
}

/* This is slow, since the kernel visits every page. */
static int64_t add_shares_up(const struct usage *usage, int64_t give_up_at)
{
    size_t count = 0;
    struct proc_share *processes = find_processes(usage, &count);
    int64_t total = 0;

    if (count > 0 && proc_measure_shares(processes, count, give_up_at, proportional_bytes, NULL)) {
        for (size_t i = 0; i < count; i++)
            total += processes[i].bytes;
    }
    free(processes);
    return total;
}

static int64_t cpu_us(pid_t pid)
{
    struct proc_stat stat;

    return proc_stat(pid, &stat) ? stat.cpu_us : 0;
}

/*
 * Among N busy processes, each millisecond of our work costs N of waiting. So a sample gets half of
 * the spare time, and one that needs more is not tried again in the other half.
 *
 * Reading /proc takes a little of the cell's memory. If we asked for that while the process that
 * the limit has killed was still giving its own back, the kernel would kill another.
 */
void usage_sample(struct usage *usage, int64_t spare)
{
    const int64_t start = clock_boot();
    const int64_t give_up_at = start + spare / 2;

    if (start < usage->next_sample_at || cgroup_nears_limit(&usage->last_look))
        return;
    const int64_t worked_before = proc_own_cpu_us();
    if (add_up(usage, proc_resident_bytes, give_up_at) > usage->peak_bytes)
        raise_peak(usage, add_shares_up(usage, give_up_at));
    const int64_t rest = SAMPLING_SHARE * (proc_own_cpu_us() - worked_before) / 1000;
    usage->next_sample_at = start + (clock_boot() < give_up_at ? rest : time_max(rest, spare));
}

static int64_t microseconds(struct timeval time)
{
    return (int64_t)time.tv_sec * 1000000 + time.tv_usec;
}

pid_t usage_reap(pid_t pid, int *status)
{
    struct usage *usage = NULL;
    struct rusage used = {0};

    /* The command is found before the reaping, since the mark is gone with the zombie. */
    LIST_FOREACH (usage, &counting, entry) {
        if (descendants_include(usage->leader, usage->mark, pid))
            break;
    }
    pid_t reaped = wait4(pid, status, WNOHANG | __WALL, &used);
    if (reaped > 0 && usage != NULL && !WIFSTOPPED(*status)) {
        usage->reaped_cpu_us += microseconds(used.ru_utime) + microseconds(used.ru_stime);
        raise_peak(usage, used.ru_maxrss * (int64_t)KIB);
    }
    return reaped;
}

static bool has_children(void)
{
    siginfo_t child;

    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

json_t *usage_finish(struct usage *usage)
{
    const int64_t unreaped_us = has_children() ? add_up(usage, cpu_us, NEVER) : 0;
    const int64_t kills = usage->kills_before >= 0 ? cgroup_count_kills() : -1;

    LIST_REMOVE(usage, entry);
    return json_pack("{so* sI sI so*}", "out_of_memory",
                     kills >= 0 ? json_boolean(kills > usage->kills_before) : NULL, "duration_ms",
                     (json_int_t)usage->duration, "cpu_ms",
                     (json_int_t)((usage->reaped_cpu_us + unreaped_us) / 1000), "peak_memory_bytes",
                     usage->peak_bytes > 0 ? json_integer(usage->peak_bytes) : NULL);
}
