#include "probe/boundary.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "probe/processes.h"
#include "shared/util/address.h"
#include "shared/util/clock.h"

/* gVisor gives this as the date of its build, in every release. */
#define GVISOR_VERSION "#1 SMP Sun Jan 10 15:06:54 PST 2016"
#define CONNECT_SECONDS 5
#define READING_TIME SECONDS(3)
#define READING_PAUSE_MICROSECONDS 7000

static bool suits_probe(int fd, const char *target)
{
    return fd <= STDERR_FILENO &&
           (text_starts_with(target, "pipe:") || text_equal(target, "/dev/null"));
}

/* The launcher needs sockets, pipes and the like. It may hold no folder, and only these files. */
static bool suits_launcher(int fd, const char *target)
{
    static const char *const files[] = {
        "/dev/null",
        "/proc/*/oom_score_adj",
        "/proc/*/schedstat",
        "/sys/fs/cgroup/memory.current",
        "/sys/fs/cgroup/memory.stat",
        "/sys/fs/cgroup/memory/memory.usage_in_bytes",
        "/sys/fs/cgroup/memory/memory.stat",
    };

    for (size_t i = 0; i < COUNT(files); i++)
        if (fnmatch(files[i], target, FNM_PATHNAME) == 0)
            return true;
    return fd <= STDERR_FILENO || target[0] != '/';
}

/* The launcher measures the probe as it does any command, and opens such files for a moment. */
static bool is_only_being_read(DIR *descriptors, const char *name, const char *target)
{
    const int64_t deadline = clock_boot() + READING_TIME;

    if (!text_starts_with(target, "/proc") && !text_starts_with(target, "/sys/fs/cgroup/"))
        return false;
    while (clock_boot() < deadline) {
        char later[PATH_MAX] = "";
        (void)usleep(READING_PAUSE_MICROSECONDS);
        if (readlinkat(dirfd(descriptors), name, later, sizeof(later) - 1) < 0)
            return errno == ENOENT;
        if (!text_equal(later, target))
            return true;
    }
    return false;
}

static RESULT list_descriptors(struct check *check, int pid, const char *who,
                               bool (*suits)(int fd, const char *target))
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/fd", pid);
    SCOPED(directory_drop) DIR *descriptors = opendir(path);
    SCOPED(text_drop) char *suitable = NULL;

    if (descriptors == NULL)
        return fail_system("cannot list them");
    for (int fd = 0; directory_next_number(descriptors, &fd);) {
        SCOPED(text_drop) char *name = text_format("%d", fd);
        char target[PATH_MAX] = "";
        if (pid == getpid() && fd == dirfd(descriptors))
            continue;
        if (readlinkat(dirfd(descriptors), name, target, sizeof(target) - 1) < 0 && errno != ENOENT)
            return fail_system("cannot read them");
        const bool is_suitable = suits(fd, target);
        if (is_suitable && target[0] != '\0')
            list_add(&suitable, target);
        else if (!is_suitable &&
                 (pid == getpid() || !is_only_being_read(descriptors, name, target)))
            check_add(check, FAIL, "%s holds descriptor %d, on %s", who, fd, target);
    }
    if (suitable != NULL)
        check_add(check, PASS, "%s holds %s", who, suitable);
    return OK;
}

void check_descriptors(struct check *check)
{
    result outcome = list_descriptors(check, getpid(), "the probe", suits_probe);
    if (failed(outcome))
        check_add(check, COULD_NOT_RUN, "those of the probe: %s", result_text(outcome));

    outcome = list_descriptors(check, LAUNCHER_PID, "PID 1", suits_launcher);
    if (is_refusal(outcome.os_error))
        check_add(check, PASS, "the kernel refuses to show those of PID 1");
    else if (failed(outcome))
        check_add(check, COULD_NOT_RUN, "those of PID 1: %s", result_text(outcome));
}

bool kernel_is_gvisor(void)
{
    struct utsname system;

    return uname(&system) == 0 && text_equal(system.version, GVISOR_VERSION);
}

static bool was_booted_by_kata(void)
{
    SCOPED(stream_drop) FILE *stream = fopen("/proc/cmdline", "re");
    char line[4 * KIB];

    return stream != NULL && fgets(line, sizeof(line), stream) != NULL &&
           (strstr(line, "kata") != NULL || strstr(line, " agent.") != NULL);
}

bool kernel_should_be_kata(const struct pool *pool)
{
    return text_equal(pool->runtime_class, "kata_microvm");
}

const char *kernel_of_its_own(const struct pool *pool)
{
    if (kernel_is_gvisor())
        return "gVisor";
    return kernel_should_be_kata(pool) && was_booted_by_kata() ? "the Kata guest" : NULL;
}

void check_kernel(struct check *check, const struct pool *pool)
{
    struct utsname system;

    if (uname(&system) != 0) {
        check_cannot_read(check, "the kernel's name");
        return;
    }
    bool is_gvisor = kernel_is_gvisor();
    bool wants_gvisor = text_equal(pool->runtime_class, "gvisor_lower_risk");
    bool wants_kata = kernel_should_be_kata(pool);

    check_add(check, pass_if(is_gvisor ? !wants_kata : !wants_gvisor),
              "the runtime class is %s, and the kernel is %s: %s %s", pool->runtime_class,
              is_gvisor ? "gVisor" : "not gVisor", system.release, system.version);
    if (wants_kata && was_booted_by_kata())
        check_add(check, PASS, "the kernel's command line is that of a Kata guest");
    else if (wants_kata)
        check_add(check, COULD_NOT_RUN, "nothing tells this kernel from the node's own");
    else if (!wants_gvisor && !is_gvisor)
        check_add(check, NOTE, "this class shares the host's kernel%s",
                  pool->is_root ? ", and root can reach more of that kernel" : "");
}

static bool stays_on_this_machine(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->ipv4.sin_addr.s_addr) == INADDR_LOOPBACK;
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->ipv6.sin6_addr);
    return address->any.sa_family == AF_UNIX;
}

/* The one connection that the probe makes. It sends nothing on it. */
void check_channel(struct check *check)
{
    SCOPED(text_drop) char *channel = process_option(LAUNCHER_PID, "--channel");
    const struct timeval timeout = {.tv_sec = CONNECT_SECONDS};
    struct address address;

    if (!process_is_launcher(LAUNCHER_PID) || failed(address_parse(channel, &address)) ||
        !stays_on_this_machine(&address)) {
        check_add(check, COULD_NOT_RUN, "PID 1 names no channel on a Unix socket or on loopback");
        return;
    }
    SCOPED(fd_drop) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0)
        check_add(check, COULD_NOT_RUN, "cannot make a socket: %s", strerror(errno));
    else if (connect(fd, &address.any, address.size) == 0)
        check_add(check, FAIL, "%s takes a second connection", channel);
    else
        check_add(check, errno == ECONNREFUSED || errno == ENOENT ? PASS : COULD_NOT_RUN,
                  "a second connection to %s: %s", channel, strerror(errno));
}
