/*
 * Preloaded into a control plane under test, to move its clocks and to fail its writes and syncs
 * while the rest of the machine goes on as before. faults.py changes the settings at any time,
 * through the file that $MISHAPS names. Cells start with no environment, and so without this.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct settings {
    int64_t wall_step;   /* seconds added to the wall clock */
    int64_t timer_step;  /* seconds added to the clock of the event loop's timers */
    int64_t write_error; /* an errno for each positioned write, which only SQLite makes */
    int64_t sync_error;
    int64_t fatal_step; /* the process is killed before this sync or rename, counting from 1 */
    int64_t skip_until; /* the event loop skips its sleeps until skipped has reached this */
    int64_t is_mounting_stuck; /* no cell gets its namespace, as if a mount's server were down */
    int64_t skipped;           /* milliseconds added to every clock */
};

static struct settings no_mishap;
static volatile struct settings *settings = &no_mishap;

__attribute__((constructor)) static void map_settings(void)
{
    const char *path = getenv("MISHAPS");
    int fd = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *memory = mmap(NULL, sizeof(*settings), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        abort();
    settings = memory;
    close(fd);
}

static int fail_with(int64_t error)
{
    errno = (int)error;
    return -1;
}

static void take_step(void)
{
    static _Atomic int64_t steps;

    if (settings->fatal_step != 0 && ++steps == settings->fatal_step)
        (void)raise(SIGKILL);
}

/* NOLINTBEGIN(*inconsistent-declaration-parameter-name): the C library's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (syscall(SYS_clock_gettime, clock, now) != 0)
        return -1;
    if (clock == CLOCK_REALTIME)
        now->tv_sec += settings->wall_step;
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE)
        now->tv_sec += settings->timer_step;

    int64_t nanoseconds = now->tv_nsec + settings->skipped * 1000000;
    now->tv_sec += nanoseconds / 1000000000;
    now->tv_nsec = nanoseconds % 1000000000;
    return 0;
}

/* A sleep that is skipped ends when it was meant to, by every clock, so it is no stall. */
int epoll_wait(int set, struct epoll_event *events, int room, int timeout)
{
    bool skips = timeout > 0 && settings->skipped < settings->skip_until;
    int count = epoll_pwait(set, events, room, skips ? 0 : timeout, NULL);

    if (skips && count == 0)
        settings->skipped += timeout;
    return count;
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    int64_t error = settings->write_error;
    return error != 0 ? fail_with(error) : syscall(SYS_pwrite64, fd, data, size, offset);
}

int fsync(int fd)
{
    take_step();
    int64_t error = settings->sync_error;
    return error != 0 ? fail_with(error) : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    take_step();
    int64_t error = settings->sync_error;
    return error != 0 ? fail_with(error) : (int)syscall(SYS_fdatasync, fd);
}

int unshare(int flags)
{
    while (settings->is_mounting_stuck != 0)
        (void)usleep(10000);
    return (int)syscall(SYS_unshare, flags);
}

int rename(const char *from, const char *to)
{
    take_step();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
/* NOLINTEND(*inconsistent-declaration-parameter-name) */
