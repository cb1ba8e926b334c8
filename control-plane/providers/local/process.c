#include "control-plane/providers/local/process.h"

#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"
#include "shared/util/file.h"

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_START_TIME = 22,
    STAT_PENDING_SIGNALS = 31,
};

#define FLAG_EXITING 0x4U
#define BOOT_ID_SIZE 37
#define MOUNTS_SIZE_MAX (16 * MIB)

static RESULT read_stat(pid_t pid, enum stat_field field, unsigned long long *value)
{
    char path[32];
    char text[1024];

    (void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    TRY(kernel_read(path, text, sizeof(text)));

    /* The second field is a name in brackets, which may itself hold brackets and spaces. */
    const char *before = strrchr(text, ')');
    for (unsigned number = 2; before && number < field; number++)
        before = strchr(&before[1], ' ');
    if (!before)
        return fail(ERR_INVALID, "a process's status is cut short");
    *value = strtoull(before, NULL, 10);
    return OK;
}

static RESULT identify(pid_t pid, char identity[RECORD_TEXT_SIZE])
{
    char boot_id[BOOT_ID_SIZE];
    unsigned long long start_time = 0;

    TRY(kernel_read("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id)));
    TRY(read_stat(pid, STAT_START_TIME, &start_time));
    (void)snprintf(identity, RECORD_TEXT_SIZE, "pid=%d,start=%llu,boot=%s", pid, start_time,
                   boot_id);
    return OK;
}

result process_record(const char *folder, const char *name, pid_t pid)
{
    char identity[RECORD_TEXT_SIZE];

    TRY(identify(pid, identity));
    return folder_write_record(folder, name, identity);
}

static RESULT hold(struct process *process, pid_t pid)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

    /* The last two mean that the number now belongs to a thread. */
    if (pidfd < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT))
        return fail(ERR_NOT_FOUND, "the process has gone");
    if (pidfd < 0)
        return fail_system("cannot open a pidfd");
    *process = (struct process){.pid = pid, .pidfd = file_set_aside(pidfd), .is_held = true};
    return OK;
}

result process_recover(struct process *process, const char *folder, const char *name)
{
    char recorded[RECORD_TEXT_SIZE];
    char actual[RECORD_TEXT_SIZE] = "";
    result outcome = folder_read_record(folder, name, recorded);

    if (!failed(outcome)) {
        process->pid = (pid_t)number_after(recorded, "pid=");
        outcome = hold(process, process->pid);
    }
    if (failed(outcome))
        return outcome.code == ERR_NOT_FOUND ? OK : outcome;

    /* The pidfd was opened first, so a match here shows that it refers to the recorded process. */
    outcome = identify(process->pid, actual);
    if (text_equal(recorded, actual))
        return OK;
    bool is_in_doubt = failed(outcome) && process_is_running(process);
    process_release(process);
    return is_in_doubt ? outcome : OK;
}

result process_hold_own(struct process *process, pid_t pid)
{
    TRY(hold(process, pid));
    process->is_child = true;
    return OK;
}

static RESULT keep_unless_failed(struct process *process, struct process *found, result check)
{
    if (failed(check))
        process_release(found);
    else
        *process = *found;
    return check;
}

result process_hold_child_of(struct process *process, pid_t pid, const struct process *parent)
{
    struct process child = {0};
    unsigned long long parent_pid = 0;

    TRY(hold(&child, pid));
    result outcome = read_stat(pid, STAT_PARENT, &parent_pid);
    if (!process_is_running(&child) || !process_is_running(parent) ||
        (!failed(outcome) && (pid_t)parent_pid != parent->pid))
        outcome = fail(ERR_NOT_FOUND, "the process has gone");
    return keep_unless_failed(process, &child, outcome);
}

result process_hold_by_mount(struct process *process, pid_t pid, const char *name)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/mountinfo", pid);
    SCOPED(buffer_drop) struct buffer mounts = {0};
    struct process orphan = {0};

    TRY(hold(&orphan, pid));
    result outcome = file_read(path, 0, MOUNTS_SIZE_MAX, &mounts);
    if (!process_is_running(&orphan) ||
        (!failed(outcome) && !span_contains(buffer_span(&mounts), span_of_text(name))))
        outcome = fail(ERR_NOT_FOUND, "the process has gone");
    return keep_unless_failed(process, &orphan, outcome);
}

char *process_find_program(const char *name)
{
    const char *setting = getenv("PATH");
    SCOPED(text_drop) char *folders = text_clone(setting ? setting : "/usr/bin:/bin");
    char *rest = folders;

    for (const char *folder = strsep(&rest, ":"); folder; folder = strsep(&rest, ":")) {
        char *path = text_format("%s/%s", folder, name);
        if (path[0] == '/' && folder[0] != '\0' && access(path, X_OK) == 0)
            return path;
        text_drop(&path);
    }
    return NULL;
}

result process_find_user(const struct process *process, uid_t *user)
{
    SCOPED(text_drop) char *path = text_format("/proc/%d/status", process->pid);
    char status[KIB];

    TRY(kernel_read(path, status, sizeof(status)));
    const int64_t found = number_after(status, "\nUid:");
    if (found <= 0 || !process_is_running(process))
        return fail(ERR_NOT_FOUND, "the process has gone");
    *user = (uid_t)found;
    return OK;
}

bool process_is_running(const struct process *process)
{
    struct pollfd exited = {.fd = process->pidfd, .events = POLLIN};

    return process->is_held && poll(&exited, 1, 0) != 1;
}

bool process_is_dying(const struct process *process)
{
    unsigned long long pending = 0;
    unsigned long long flags = 0;

    if (process->is_held && !failed(read_stat(process->pid, STAT_PENDING_SIGNALS, &pending)) &&
        !failed(read_stat(process->pid, STAT_FLAGS, &flags)) &&
        ((pending & (1U << (SIGKILL - 1))) || (flags & FLAG_EXITING)))
        return true;
    return process->pid != 0 && !process_is_running(process);
}

result process_check_none_works_in(const char *name)
{
    SCOPED(globfree) glob_t links = {0};

    if (glob("/proc/[0-9]*/cwd", GLOB_NOSORT, NULL, &links) != 0)
        return fail(ERR_SYSTEM, "cannot list the processes");
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char folder[PATH_MAX + 1] = "";
        if (readlink(links.gl_pathv[i], folder, PATH_MAX) > 0 && strstr(folder, name))
            return fail(ERR_BUSY, "the cell's records are lost, and a process of it still runs");
    }
    return OK;
}

void process_kill(struct process *process)
{
    if (!process->is_held)
        return;
    process->was_killed_by_us |= !process_is_dying(process);
    (void)syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
}

void process_kill_group(const struct process *process)
{
    /* A pid is not reused while its process runs, or is a child that we have not reaped. */
    if ((process->is_held && process->is_child) || process_is_running(process))
        (void)kill(-process->pid, SIGKILL);
}

void process_release(struct process *process)
{
    int status = 0;

    if (!process->is_held)
        return;
    if (process->is_child && waitpid(process->pid, &status, WNOHANG) > 0 && WIFSIGNALED(status))
        process->fatal_signal = WTERMSIG(status);
    fd_drop(&process->pidfd);
    process->is_held = false;
}
