#include "launcher/spawn.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/descendants.h"
#include "launcher/options.h"
#include "launcher/paths.h"
#include "shared/file.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define OOM_SCORE_FIRST_TO_GO "1000"

enum spawn_error {
    SPAWN_NOT_FOUND,
    SPAWN_PERMISSION_DENIED,
    SPAWN_UNKNOWN_USER,
    SPAWN_BAD_CWD,
};

static const char *const spawn_error_names[] = {
    [SPAWN_NOT_FOUND] = "not_found",
    [SPAWN_PERMISSION_DENIED] = "permission_denied",
    [SPAWN_UNKNOWN_USER] = "unknown_user",
    [SPAWN_BAD_CWD] = "bad_cwd",
};

struct pipe_ends {
    int ours;
    int theirs;
};

struct pipes {
    struct pipe_ends input, output, errors, report;
};

static struct {
    json_t *env;
    int oom_score_fd;
    char own_oom_score[16];
} settings;

/* ---- In the child ---- */

static _Noreturn void give_up(int report, enum spawn_error error, const char *subject,
                              const char *cause)
{
    const uint8_t code = (uint8_t)error;
    char message[512];

    /* No allocation, since the memory limit may already hold. */
    (void)snprintf(message, sizeof(message), "ampoule: %.256s: %s\n", subject, cause);
    if (!failed(file_write_all(report, span_of(&code, sizeof(code)))))
        (void)fputs(message, stderr);
    _exit(error == SPAWN_NOT_FOUND ? 127 : 126);
}

/* A static program has no NSS, and the image's modules are not ours to load. */
static bool is_own_user(const char *user)
{
    int64_t uid = 0;
    if (text_to_number(user, 0, UINT32_MAX, &uid))
        return uid == getuid();

    FILE *users = fopen("/etc/passwd", "re");
    if (users == NULL)
        return false;
    const struct passwd *entry = fgetpwent(users);
    while (entry != NULL && !text_equal(entry->pw_name, user))
        entry = fgetpwent(users);
    (void)fclose(users);
    return entry != NULL && entry->pw_uid == getuid();
}

static bool enter_directory(const char *path)
{
    SCOPED(text_drop) char *entered = chdir(path) == 0 ? getcwd(NULL, 0) : NULL;
    return entered != NULL && setenv("PWD", entered, 1) == 0;
}

static bool export_env(json_t *env)
{
    const char *name = NULL;
    const json_t *value = NULL;

    json_object_foreach (env, name, value) {
        if (setenv(name, json_text(value), 1) != 0)
            return false;
    }
    return true;
}

/* A limit that is lower already stays as it is. */
static bool lower_limit(unsigned resource, int64_t ceiling)
{
    struct rlimit limit = {0};

    if (ceiling == 0)
        return true;
    if (getrlimit(resource, &limit) != 0)
        return false;
    if ((rlim_t)ceiling < limit.rlim_max)
        limit.rlim_max = (rlim_t)ceiling;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

static bool confine(const json_t *request)
{
    sigset_t none;

    sigemptyset(&none);
    return setenv("PATH", DEFAULT_PATH, 0) == 0 && export_env(settings.env) &&
           export_env(json_object_get(request, "env")) &&
           setenv("AMPOULE_SOCKET", options.socket, 1) == 0 &&
           lower_limit(RLIMIT_NPROC, options.max_processes) &&
           lower_limit(RLIMIT_DATA, options.max_memory) &&
           sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static char **make_argv(const json_t *words)
{
    char **argv = allocate((json_array_size(words) + 1) * sizeof(*argv));

    for (size_t i = 0; i < json_array_size(words); i++)
        argv[i] = text_clone(json_text(json_array_get(words, i)));
    return argv;
}

static _Noreturn void become(const json_t *request, const struct pipes *pipes, rlim_t mark)
{
    const int report = pipes->report.theirs;
    const char *user = json_get_text(request, "user");
    const char *cwd = json_get_text(request, "cwd");
    const char *directory = path_from_workdir(cwd != NULL ? cwd : "");
    char **argv = make_argv(json_object_get(request, "argv"));

    descendants_take_mark(mark);
    if (setsid() < 0 || dup2(pipes->input.theirs, STDIN_FILENO) < 0 ||
        dup2(pipes->output.theirs, STDOUT_FILENO) < 0 ||
        dup2(pipes->errors.theirs, STDERR_FILENO) < 0)
        give_up(report, SPAWN_PERMISSION_DENIED, "cannot start a session", strerror(errno));
    if (user != NULL && !is_own_user(user))
        give_up(report, SPAWN_UNKNOWN_USER, user, "not the cell's own user, and it has no other");
    if (!enter_directory(directory))
        give_up(report, SPAWN_BAD_CWD, directory, strerror(errno));
    if (!confine(request))
        give_up(report, SPAWN_PERMISSION_DENIED, "cannot set the limits", strerror(errno));

    execvp(argv[0], argv);
    bool missing = errno == ENOENT || errno == ENOTDIR;
    give_up(report, missing ? SPAWN_NOT_FOUND : SPAWN_PERMISSION_DENIED, argv[0], strerror(errno));
}

/* ---- In the launcher ---- */

static RESULT check_env(json_t *env)
{
    const char *name = NULL;
    const json_t *value = NULL;

    if (env != NULL && !json_is_null(env) && !json_is_object(env))
        return fail(ERR_INVALID, "env must be an object");
    json_object_foreach (env, name, value) {
        if (name[0] == '\0' || strchr(name, '=') != NULL || json_text(value) == NULL)
            return fail(ERR_INVALID, "env must map names without '=' to texts without NUL");
    }
    return OK;
}

static bool is_text_or_absent(const json_t *request, const char *key)
{
    const json_t *value = json_object_get(request, key);
    return value == NULL || json_is_null(value) || json_text(value) != NULL;
}

static RESULT check_request(const json_t *request)
{
    const json_t *argv = json_object_get(request, "argv");

    if (json_array_size(argv) == 0)
        return fail(ERR_INVALID, "argv must name a program");
    for (size_t i = 0; i < json_array_size(argv); i++) {
        if (json_text(json_array_get(argv, i)) == NULL)
            return fail(ERR_INVALID, "argv must hold texts without NUL");
    }
    if (!is_text_or_absent(request, "cwd") || !is_text_or_absent(request, "user"))
        return fail(ERR_INVALID, "cwd and user must be texts without NUL");
    return check_env(json_object_get(request, "env"));
}

static RESULT open_pipe(struct pipe_ends *ends, bool we_write)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) != 0)
        return fail_system("cannot make a pipe");
    *ends = (struct pipe_ends){.ours = fds[we_write ? 1 : 0], .theirs = fds[we_write ? 0 : 1]};
    return fcntl(ends->ours, F_SETFL, O_NONBLOCK) == 0 ? OK : fail_system("cannot set a pipe up");
}

static void pipes_drop(struct pipes *pipes)
{
    struct pipe_ends *all[] = {&pipes->input, &pipes->output, &pipes->errors, &pipes->report};

    for (size_t i = 0; i < COUNT(all); i++) {
        fd_drop(&all[i]->ours);
        fd_drop(&all[i]->theirs);
    }
}

static bool set_oom_score(const char *score)
{
    return pwrite(settings.oom_score_fd, score, strlen(score), 0) > 0;
}

/*
 * When memory runs out, evaluation code should die and the launcher live to report it. A child is
 * non-dumpable until its exec and so cannot raise its own score: it inherits ours, raised for the
 * moment. A kernel that has no such score is no reason to refuse.
 */
static RESULT fork_expendable(pid_t *pid)
{
    bool raised = set_oom_score(OOM_SCORE_FIRST_TO_GO);

    *pid = fork();
    result outcome = *pid >= 0 ? OK : fail_system("cannot start a process");
    if (*pid != 0 && raised)
        (void)set_oom_score(settings.own_oom_score);
    return outcome;
}

result spawn(const json_t *request, struct process *process)
{
    SCOPED(pipes_drop) struct pipes pipes = {{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};

    TRY(check_request(request));
    TRY(open_pipe(&pipes.input, true));
    TRY(open_pipe(&pipes.output, false));
    TRY(open_pipe(&pipes.errors, false));
    TRY(open_pipe(&pipes.report, false));
    process->mark = descendants_new_mark();
    TRY(fork_expendable(&process->child.pid));
    if (process->child.pid == 0)
        become(request, &pipes, process->mark);

    process->input = fd_take(&pipes.input.ours);
    process->output = fd_take(&pipes.output.ours);
    process->errors = fd_take(&pipes.errors.ours);
    process->report = fd_take(&pipes.report.ours);
    return OK;
}

const char *spawn_take_error(struct process *process)
{
    SCOPED(fd_drop) int report = fd_take(&process->report);
    uint8_t code = 0;

    if (read(report, &code, sizeof(code)) != sizeof(code) || code >= COUNT(spawn_error_names))
        return NULL;
    return spawn_error_names[code];
}

result spawn_add_env(json_t *env)
{
    TRY(check_env(env));
    if (json_is_object(env))
        REQUIRE(json_object_update(settings.env, env) == 0);
    return OK;
}

void spawn_setup(void)
{
    settings.env = json_object();
    settings.oom_score_fd = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    if (settings.oom_score_fd >= 0 && read(settings.oom_score_fd, settings.own_oom_score,
                                           sizeof(settings.own_oom_score) - 1) <= 0)
        fd_drop(&settings.oom_score_fd);
}
