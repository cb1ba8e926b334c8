#include "shared/util/self.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define SPARE_MEMORY ((int)MIB)

result self_fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        /* NOLINTNEXTLINE(android-cloexec-open): children are meant to inherit these three */
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_system("cannot open /dev/null");
    }
    return OK;
}

result self_hide_memory(void)
{
    struct rlimit core = {0};

    if (setrlimit(RLIMIT_CORE, &core) != 0 || getrlimit(RLIMIT_CORE, &core) != 0 ||
        core.rlim_max != 0)
        return fail_system("cannot turn core dumps off");
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) != 0 || prctl(PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) != 0)
        return fail_system("cannot make the process non-dumpable");
    return OK;
}

void self_keep_spare_memory(void)
{
    (void)mallopt(M_MMAP_THRESHOLD, SPARE_MEMORY);
    (void)mallopt(M_TRIM_THRESHOLD, SPARE_MEMORY);
}
