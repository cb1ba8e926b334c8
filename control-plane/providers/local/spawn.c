#include "control-plane/providers/local/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/util/file.h"

#define EXIT_NOT_STARTED 127

/*
 * Gives this thread a table of descriptors of its own, with only the program's in it. The kernel
 * then copies none above the highest of those, where a fork would copy six for each cell.
 */
static RESULT arrange_descriptors(const struct spawn *spawn)
{
    int moved[SPAWN_FDS_MAX];
    int highest = 0;

    for (int i = 0; i < spawn->fd_count; i++)
        highest = spawn->fds[i] > highest ? spawn->fds[i] : highest;
    if (close_range((unsigned)highest + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) != 0)
        return fail_system("cannot set descriptors apart for the cell");
    for (int i = 0; i < spawn->fd_count; i++) {
        moved[i] = fcntl(spawn->fds[i], F_DUPFD, spawn->fd_count);
        if (moved[i] < 0)
            return fail_system("cannot pass a descriptor on");
    }
    for (int i = 0; i < spawn->fd_count; i++)
        if (dup2(moved[i], i) < 0)
            return fail_system("cannot pass a descriptor on");
    closefrom(spawn->fd_count);
    return OK;
}

static RESULT reset_signals(void)
{
    const struct sigaction standard = {.sa_handler = SIG_DFL};
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        (void)sigaction(number, &standard, NULL); /* some cannot be set, and need not be */
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 ? OK : fail_system("cannot unblock signals");
}

/* These are raw system calls, since the C library would change the parent's threads as well. */
static RESULT become(uid_t user, uid_t real_user)
{
    if (syscall(SYS_setgroups, 0, NULL) != 0 || syscall(SYS_setresgid, user, user, user) != 0 ||
        syscall(SYS_setresuid, real_user, user, user) != 0)
        return fail_system("cannot become an unprivileged user");
    return OK;
}

static RESULT run_program(const struct spawn *spawn, pid_t parent)
{
    char *const no_environment[] = {NULL};

    if (setsid() < 0 || chdir(spawn->folder) != 0)
        return fail_system("cannot enter the cell's folder");

    /* If the parent still lives once the record is written, any later control plane will find it.
     */
    TRY(process_record(".", spawn->name, getpid()));
    if (getppid() != parent)
        return fail(ERR_UNAVAILABLE, "the control plane has gone");

    umask(022);
    int program = open(spawn->program, O_PATH | O_CLOEXEC);
    if (program < 0)
        return fail_system("cannot open the program");
    if (spawn->prepare)
        TRY(spawn->prepare(spawn->argument));
    if (spawn->user != 0)
        TRY(become(spawn->user, spawn->real_user));
    TRY(reset_signals());

    execve(spawn->program, (char *const *)spawn->argv, no_environment);
    if (errno == EACCES) /* it may lie under a folder that the new user cannot enter */
        fexecve(program, (char *const *)spawn->argv, no_environment);
    return fail_system("cannot run the program");
}

__attribute__((noinline)) static _Noreturn void run_child(const struct spawn *spawn, pid_t parent)
{
    result outcome = run_program(spawn, parent);
    const char *cause = outcome.os_error != 0 ? strerrordesc_np(outcome.os_error) : NULL;
    const char *words[] = {spawn->name,        ": ", outcome.what, cause ? ": " : "",
                           cause ? cause : "", "\n"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (failed(file_write_all(STDERR_FILENO, span_of_text(words[i]))))
            break;
    _exit(EXIT_NOT_STARTED);
}

/* A fork would cost in proportion to the control plane's memory, twice for each cell. */
static pid_t start_child(const struct spawn *spawn)
{
    pid_t parent = getpid();
    /* NOLINTBEGIN(*vfork,*Vfork): posix_spawn can neither change user nor mount */
    pid_t pid = spawn->needs_fork ? fork() : vfork();

    if (pid == 0)
        run_child(spawn, parent);
    /* NOLINTEND(*vfork,*Vfork) */
    return pid;
}

struct start {
    const struct spawn *spawn;
    pid_t pid;
    result outcome;
};

static void *start_on_thread(void *argument)
{
    struct start *start = argument;

    start->outcome = arrange_descriptors(start->spawn);
    if (failed(start->outcome))
        return NULL;
    start->pid = start_child(start->spawn);
    if (start->pid < 0)
        start->outcome = fail_system("cannot start a process");
    return NULL;
}

static RESULT start_process(const struct spawn *spawn, pid_t *pid)
{
    struct start start = {.spawn = spawn};
    pthread_t thread = 0;
    sigset_t all;
    sigset_t before;

    /* No handler of ours may run on that thread, or in the child. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&thread, NULL, start_on_thread, &start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    if (error != 0)
        return fail_system("cannot start a process");
    REQUIRE(pthread_join(thread, NULL) == 0);
    *pid = start.pid;
    return start.outcome;
}

result spawn_process(const struct spawn *spawn, struct process *process)
{
    pid_t pid = 0;

    for (int i = 0; i < spawn->fd_count; i++)
        if (spawn->fds[i] < 0)
            return fail_system("cannot open a descriptor for the cell");
    TRY(start_process(spawn, &pid));

    const result outcome = process_hold_own(process, pid);
    if (outcome.code == ERR_SYSTEM) {
        (void)kill(-pid, SIGKILL);
        (void)kill(pid, SIGKILL);
        (void)waitpid(pid, NULL, 0);
    }
    return outcome;
}
