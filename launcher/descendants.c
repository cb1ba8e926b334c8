#include "launcher/descendants.h"

#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/paths.h"
#include "shared/file.h"

#define MARK_CEILING ((rlim_t)1 << 60)
#define STAT_MAX (4 * KIB)
#define PASSES_MAX 32

struct hunt {
    pid_t leader;
    rlim_t mark;
    void *caught; /* a tsearch tree of pids */
};

/* Marks count down from our own hard limit, since a child cannot raise that. */
rlim_t descendants_new_mark(void)
{
    static rlim_t issued;
    struct rlimit own = {0};

    REQUIRE(getrlimit(RLIMIT_RSS, &own) == 0);
    return (own.rlim_max < MARK_CEILING ? own.rlim_max : MARK_CEILING) - ++issued;
}

void descendants_take_mark(rlim_t mark)
{
    (void)setrlimit(RLIMIT_RSS, &(struct rlimit){.rlim_cur = mark, .rlim_max = mark});
}

/* The line is "PID (NAME) STATE PARENT ...", and NAME may hold anything. */
pid_t descendants_parent_in(const char *stat_line)
{
    const char *rest = strrchr(stat_line, ')');
    const size_t skipped = strlen(") S ");
    return rest != NULL && strlen(rest) > skipped ? (pid_t)strtol(&rest[skipped], NULL, 10) : 0;
}

/* 0 if the process has gone. */
static pid_t parent_of(pid_t pid)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/stat", pid);
    SCOPED(buffer_drop) struct buffer line = {0};

    if (failed(file_read(path, 0, STAT_MAX, &line)))
        return 0;
    buffer_append(&line, span_of("", 1));
    return descendants_parent_in((const char *)buffer_span(&line).data);
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool is_caught(const struct hunt *hunt, pid_t pid)
{
    return tfind(&pid, &hunt->caught, compare_pids) != NULL;
}

static bool is_descendant(const struct hunt *hunt, pid_t pid)
{
    struct rlimit limit = {0};

    if (prlimit(pid, RLIMIT_RSS, NULL, &limit) == 0 && limit.rlim_max == hunt->mark)
        return true;
    return getsid(pid) == hunt->leader || is_caught(hunt, parent_of(pid));
}

/* A stopped process forks no more, and unlike a dead one it still leads to its children. */
static void catch_process(struct hunt *hunt, pid_t pid)
{
    pid_t *key = allocate(sizeof(*key));

    *key = pid;
    REQUIRE(tsearch(key, &hunt->caught, compare_pids) != NULL);
    kill(pid, SIGSTOP);
}

static bool catch_more(struct hunt *hunt)
{
    SCOPED(directory_drop) DIR *processes = opendir("/proc");
    bool found = false;

    for (pid_t pid = 0; processes != NULL && directory_next_number(processes, &pid);) {
        if (pid > 1 && !is_caught(hunt, pid) && is_descendant(hunt, pid)) {
            catch_process(hunt, pid);
            found = true;
        }
    }
    return found;
}

static void kill_caught(void *key)
{
    kill(*(const pid_t *)key, SIGKILL);
    free(key);
}

void descendants_kill(pid_t leader, rlim_t mark)
{
    struct hunt hunt = {.leader = leader, .mark = mark};

    REQUIRE(leader > 1);
    kill(-leader, SIGSTOP);
    catch_process(&hunt, leader);
    for (int pass = 0; pass < PASSES_MAX; pass++) {
        if (!catch_more(&hunt))
            break;
    }
    kill(-leader, SIGKILL);
    tdestroy(hunt.caught, kill_caught);
}
