#include "control-plane/providers/local/user_namespace.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"

/* A namespace gets its maps from outside, through a process that is in it. */
static int wait_to_be_killed(void *parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == *(const pid_t *)parent)
        pause();
    return 0;
}

static RESULT write_map(pid_t member, const char *name, unsigned inside, unsigned outside,
                        const struct id_mapping *ids)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/%s", member, name);
    SCOPED(text_drop) char *run = text_format("%u %u %u\n", inside, outside, ids->count);
    SCOPED(text_drop)
    char *both = text_format("%s%u %u 1\n", run, inside + ids->count, outside + ids->count);
    const char *map = ids->has_one_more ? both : run;

    return reword(kernel_write(path, map), "cannot map the ids of a user namespace");
}

static RESULT map_and_open(pid_t member, const struct id_mapping *ids, int *namespace_fd)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/ns/user", member);

    TRY(write_map(member, "uid_map", ids->inside.user, ids->outside.user, ids));
    TRY(write_map(member, "gid_map", ids->inside.group, ids->outside.group, ids));
    *namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    return *namespace_fd >= 0 ? OK : fail_system("cannot open a user namespace");
}

result user_namespace_make(const struct id_mapping *mapping, int *namespace_fd)
{
    static alignas(16) char stack[64 * KIB];
    pid_t self = getpid();

    /* The maps of a process that is not dumpable belong to the host's root. */
    if (prctl(PR_SET_DUMPABLE, 1) != 0)
        return fail_system("cannot make a user namespace");
    pid_t member =
        clone(wait_to_be_killed, &stack[sizeof(stack)], CLONE_NEWUSER | CLONE_VM | SIGCHLD, &self);
    if (member < 0)
        return fail_system("cannot make a user namespace");
    result outcome = map_and_open(member, mapping, namespace_fd);
    (void)kill(member, SIGKILL);
    (void)waitpid(member, NULL, 0);
    (void)prctl(PR_SET_DUMPABLE, 0);
    return outcome;
}

result user_namespace_keep_capabilities(void)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0)
        return fail_system("cannot keep the right to set the cell up");
    return OK;
}

result user_namespace_become(struct id_pair ids)
{
    if (setresgid(ids.group, ids.group, ids.group) != 0 ||
        setresuid(ids.user, ids.user, ids.user) != 0)
        return fail_system("cannot become the cell's user");
    return OK;
}
