/*
 * Evaluation code is any program at all, so this is a list of what is refused: the calls that
 * reach into another process, rearrange the sandbox, or open a large part of the kernel that
 * ordinary programs do without.
 */
#include "launcher/syscall_filter.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* clang-format off */
static const char *const refused_calls[] = {
    /* Other processes */
    "ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "kcmp",
    /* Mounts and namespaces */
    "mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount", "fsopen", "fsconfig",
    "fsmount", "fspick", "mount_setattr", "open_by_handle_at", "unshare", "setns",
    /* Keyrings, which namespaces do not divide */
    "add_key", "request_key", "keyctl",
    /* Large parts of the kernel */
    "bpf", "perf_event_open", "userfaultfd", "fanotify_init",
    /* The machine */
    "kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module", "reboot",
    "swapon", "swapoff", "acct", "quotactl", "syslog", "settimeofday", "clock_settime", "iopl",
    "ioperm", "vhangup",
};

/* ENOSYS makes libraries fall back. A filter cannot see the flags of clone3, as it can clone's. */
static const char *const absent_calls[] = {
    "clone3", "io_uring_setup", "io_uring_enter", "io_uring_register",
};

static const uint32_t namespace_flags[] = {
    CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS,
    CLONE_NEWCGROUP,
};
/* clang-format on */

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)

/* The kernel ignores the upper half of an int argument, so the filter must too. */
#define INT_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

static void filter_drop(scmp_filter_ctx *filter)
{
    seccomp_release(*filter);
}

static RESULT check(int status)
{
    errno = -status;
    return status == 0 ? OK : fail_system("cannot install the seccomp filter");
}

static RESULT add_calls(scmp_filter_ctx filter, uint32_t action, const char *const *names,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(check(seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(names[i]), 0)));
    return OK;
}

static RESULT refuse_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
    return check(seccomp_rule_add_array(filter, REFUSE, call, 1, &condition));
}

static RESULT add_arguments(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT(namespace_flags); i++) {
        uint32_t flag = namespace_flags[i];
        TRY(refuse_if(filter, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag)));
    }
    /* Typing into a terminal. */
    TRY(refuse_if(filter, SCMP_SYS(ioctl), INT_IS(1, TIOCSTI)));
    TRY(refuse_if(filter, SCMP_SYS(ioctl), INT_IS(1, TIOCLINUX)));
    /* A way past the network namespace to the hypervisor, and the kernel's own cryptography. */
    TRY(refuse_if(filter, SCMP_SYS(socket), INT_IS(0, AF_VSOCK)));
    return refuse_if(filter, SCMP_SYS(socket), INT_IS(0, AF_ALG));
}

/*
 * gVisor does not shield PID 1 from SIGKILL as Linux does, and neither shields its limits. Each
 * of these calls takes the pid first, and only asks a question if the named argument is zero.
 */
static RESULT shield_launcher(scmp_filter_ctx filter)
{
    static const struct {
        int call;
        unsigned argument;
    } calls[] = {
        {SCMP_SYS(kill), 1},   {SCMP_SYS(tkill), 1},     {SCMP_SYS(rt_sigqueueinfo), 1},
        {SCMP_SYS(tgkill), 2}, {SCMP_SYS(prlimit64), 2}, {SCMP_SYS(rt_tgsigqueueinfo), 2},
    };

    for (size_t i = 0; i < COUNT(calls); i++) {
        TRY(check(seccomp_rule_add(filter, REFUSE, calls[i].call, 2, INT_IS(0, 1),
                                   SCMP_CMP(calls[i].argument, SCMP_CMP_NE, 0, 0))));
    }
    return OK;
}

result syscall_filter_install(void)
{
    SCOPED(filter_drop) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (filter == NULL)
        return fail(ERR_SYSTEM, "cannot make a seccomp filter");

    /* Another architecture's calls have other numbers, which the rules would miss. */
    TRY(check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, ABSENT)));
    TRY(add_calls(filter, REFUSE, refused_calls, COUNT(refused_calls)));
    TRY(add_calls(filter, ABSENT, absent_calls, COUNT(absent_calls)));
    TRY(add_arguments(filter));
    TRY(shield_launcher(filter));
    TRY(check(seccomp_load(filter)));

    /* With no filter, unsharing nothing succeeds. */
    if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != SECCOMP_MODE_FILTER || unshare(0) == 0)
        return fail(ERR_SYSTEM, "the seccomp filter is not in force");
    return OK;
}
