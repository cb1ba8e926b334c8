#include "launcher/proc/proc.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "shared/util/clock.h"
#include "shared/util/file.h"

#define TEXT_MAX (64 * KIB)
#define FLAG_FORKED_WITHOUT_EXEC 0x40

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_FLAGS = 9,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    STAT_NICE = 19,
    STAT_MAPPED = 23,
    STAT_RESIDENT = 24,
};

char *proc_read(pid_t pid, const char *name)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/%s", pid, name);

    return file_read_text(path, TEXT_MAX);
}

const char *proc_read_again(int fd)
{
    static char text[4 * KIB];
    const ssize_t size = pread(fd, text, sizeof(text) - 1, 0);

    text[size > 0 ? size : 0] = '\0';
    return text;
}

int64_t proc_number_after(const char *text, const char *label)
{
    const char *found = text != NULL ? strstr(text, label) : NULL;

    return found != NULL ? strtoll(&found[strlen(label)], NULL, 10) : -1;
}

int64_t proc_own_cpu_us(void)
{
    struct timespec used = {0};

    REQUIRE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* The line is "PID (NAME) STATE NUMBER NUMBER ...", and NAME may hold anything. */
bool proc_parse_stat(const char *line, struct proc_stat *stat)
{
    const char *rest = line != NULL ? strrchr(line, ')') : NULL;
    uint64_t fields[STAT_RESIDENT + 1] = {0};
    uint64_t ticks = 0;

    if (rest == NULL || strlen(rest) < strlen(") S"))
        return false;
    const char state = rest[strlen(") ")];
    rest += strlen(") S");
    for (size_t i = STAT_PARENT; i < COUNT(fields); i++) {
        char *end = NULL;
        fields[i] = strtoull(rest, &end, 10);
        if (end == rest)
            return false;
        rest = end;
    }
    for (size_t i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++)
        ticks += fields[i];
    *stat = (struct proc_stat){
        .state = state,
        .parent = (pid_t)fields[STAT_PARENT],
        .session = (pid_t)fields[STAT_SESSION],
        .has_execed = (fields[STAT_FLAGS] & FLAG_FORKED_WITHOUT_EXEC) == 0,
        .cpu_us = (int64_t)(ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK)),
        .nice = (int)fields[STAT_NICE],
        .mapped_bytes = (int64_t)fields[STAT_MAPPED],
        .resident_bytes = (int64_t)(fields[STAT_RESIDENT] * (uint64_t)getpagesize()),
    };
    return true;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
    SCOPED(text_drop) char *line = proc_read(pid, "stat");

    return proc_parse_stat(line, stat);
}

/*
 * Between vfork and exec a child shows its parent's memory. A true fork has fewer pages than its
 * parent, since the kernel leaves out those of files.
 */
static bool borrows_memory(pid_t pid)
{
    struct proc_stat child;
    struct proc_stat parent;

    return proc_stat(pid, &child) && !child.has_execed && proc_stat(child.parent, &parent) &&
           child.mapped_bytes == parent.mapped_bytes &&
           child.resident_bytes == parent.resident_bytes;
}

int64_t proc_resident_bytes(pid_t pid)
{
    struct proc_stat stat;

    return proc_stat(pid, &stat) ? stat.resident_bytes : 0;
}

bool proc_measure_shares(struct proc_share *shares, size_t count, int64_t give_up_at,
                         int64_t (*measure)(pid_t pid, const void *context), const void *context)
{
    for (struct proc_share *share = shares; share < &shares[count]; share++) {
        if (clock_boot() >= give_up_at)
            return false;
        share->resident_before = proc_resident_bytes(share->pid);
        share->bytes = borrows_memory(share->pid) ? 0 : measure(share->pid, context);
    }
    for (struct proc_share *share = shares; share < &shares[count]; share++) {
        if (clock_boot() >= give_up_at)
            return false;
        const int64_t resident = proc_resident_bytes(share->pid);
        const int64_t lost = time_max(share->resident_before - resident, 0);
        share->bytes = resident > 0 ? time_max(share->bytes - lost, 0) : 0;
    }
    return true;
}
