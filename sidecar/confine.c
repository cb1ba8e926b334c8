#include "sidecar/confine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/filter.h"

result confine_system_calls(void)
{
    /* Nothing here starts a program, listens, changes a file or reaches into another process. */
    /* clang-format off */
    const struct filter_rule rules[] = {
        /* The loop, and descriptors that are open */
        {ALLOW, ALWAYS, {"poll", "ppoll", "restart_syscall", "clock_gettime", "gettimeofday",
                         "time", "read", "write", "close", "fstat", "newfstatat", "lseek"}},
        {ALLOW, {ARG_IS(1, F_GETFL)}, {"fcntl"}},
        {ALLOW, {ARG_IS(1, F_SETFL)}, {"fcntl"}},
        {ALLOW, {ARG_IS(1, F_SETFD)}, {"fcntl"}},
        /* Reading files */
        {ALLOW, {ARG_BITS(2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)}, {"openat"}},
        /* Dialling, and looking the link's host up */
        {ALLOW, ALWAYS, {"connect", "getsockopt", "setsockopt", "getsockname", "sendto", "recvfrom",
                         "writev", "uname"}},
        {ALLOW, {ARG_IS(0, AF_UNIX)}, {"socket"}},
        {ALLOW, {ARG_IS(0, AF_INET)}, {"socket"}},
        {ALLOW, {ARG_IS(0, AF_INET6)}, {"socket"}},
        /* The allocator and OpenSSL */
        {ALLOW, ALWAYS, {"brk", "munmap", "mremap", "madvise", "futex", "getrandom", "getpid"}},
        {ALLOW, {ARG_BITS(2, PROT_EXEC, 0)}, {"mmap", "mprotect"}},
        /* The end, and abort */
        {ALLOW, ALWAYS, {"pidfd_send_signal", "exit_group", "gettid", "rt_sigprocmask",
                         "rt_sigaction", "rt_sigreturn", "sigaltstack"}},
        {ALLOW, {ARG_IS(0, (uint32_t)getpid())}, {"tgkill"}},
    };
    /* clang-format on */

    /* Any other call fails rather than kills: a sidecar that is killed cannot end its cell. */
    TRY(filter_install(rules, COUNT(rules), REFUSE, SCMP_ACT_KILL));
    if (prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) != -1)
        return fail(ERR_SYSTEM, "the seccomp filter was accepted, but does not act");
    return OK;
}
