#include "sidecar/confine.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Nothing here starts a program, listens, changes a file or reaches into another process. */
/* clang-format off */
static const int allowed[] = {
    /* The loop, and descriptors that are open. */
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(restart_syscall), SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(close),
    SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(lseek),
    /* Dialling, and looking the link's host up. */
    SCMP_SYS(connect), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(getsockname),
    SCMP_SYS(sendto), SCMP_SYS(recvfrom), SCMP_SYS(writev), SCMP_SYS(uname),
    /* The allocator and OpenSSL. */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
    SCMP_SYS(getrandom), SCMP_SYS(getpid),
    /* The end, and abort. */
    SCMP_SYS(pidfd_send_signal), SCMP_SYS(exit_group), SCMP_SYS(gettid),
    SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack),
};
/* clang-format on */

/* Allowed only if (argument & mask) == value. */
struct condition {
    int call;
    unsigned argument;
    uint32_t mask;
    uint32_t value;
};

static int add_rules(scmp_filter_ctx filter)
{
    const struct condition conditions[] = {
        {SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY},
        {SCMP_SYS(mmap), 2, PROT_EXEC, 0},
        {SCMP_SYS(mprotect), 2, PROT_EXEC, 0},
        {SCMP_SYS(socket), 0, UINT32_MAX, AF_UNIX},
        {SCMP_SYS(socket), 0, UINT32_MAX, AF_INET},
        {SCMP_SYS(socket), 0, UINT32_MAX, AF_INET6},
        {SCMP_SYS(fcntl), 1, UINT32_MAX, F_GETFL},
        {SCMP_SYS(fcntl), 1, UINT32_MAX, F_SETFL},
        {SCMP_SYS(fcntl), 1, UINT32_MAX, F_SETFD},
        {SCMP_SYS(tgkill), 0, UINT32_MAX, (uint32_t)getpid()},
    };
    int status = 0;

    for (size_t i = 0; i < COUNT(allowed) && status == 0; i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    for (size_t i = 0; i < COUNT(conditions) && status == 0; i++) {
        const struct condition *only = &conditions[i];
        struct scmp_arg_cmp test = {only->argument, SCMP_CMP_MASKED_EQ, only->mask, only->value};
        status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, only->call, 1, &test);
    }
    return status;
}

result confine_system_calls(void)
{
    /* Any other call fails rather than kills: a sidecar that is killed cannot end its cell. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (filter == NULL)
        return fail(ERR_SYSTEM, "cannot build the seccomp filter");

    int status = add_rules(filter);
    if (status == 0)
        status = seccomp_load(filter); /* sets no-new-privs too */
    seccomp_release(filter);
    errno = -status;
    if (status != 0)
        return fail_system("cannot install the seccomp filter");
    if (prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) != -1)
        return fail(ERR_SYSTEM, "the seccomp filter was accepted, but does not act");
    return OK;
}
