#include "tests/bench/timer/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/timer/jobs.h"
#include "tests/bench/timer/stopwatch.h"

#define WORDS_MAX 64

static RESULT start(char *const *argv, const posix_spawn_file_actions_t *actions, pid_t *pid)
{
    errno = posix_spawnp(pid, argv[0], actions, NULL, argv, environ);
    return errno == 0 ? OK : fail_system("cannot start a baseline's program");
}

static RESULT finish(pid_t pid)
{
    int status = 0;

    if (waitpid(pid, &status, 0) != pid || status != 0)
        return fail(ERR_SYSTEM, "a baseline's program failed");
    return OK;
}

result process_run(char *const *argv)
{
    pid_t pid = 0;

    TRY(start(argv, NULL, &pid));
    return finish(pid);
}

static RESULT start_piped(char *const *argv, pid_t *pid, int *output)
{
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_system("cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    result outcome = start(argv, &actions, pid);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    *output = ends[0];
    return outcome;
}

/* Runs `argv`, and times it until its first output, or the end of it if there is none. */
result job_process(const json_t *job, json_t **report)
{
    const json_t *words = json_object_get(job, "argv");
    char *argv[WORDS_MAX + 1] = {0};
    SCOPED(fd_drop) int output = -1;
    char first[4 * KIB];
    pid_t pid = 0;

    for (size_t i = 0; i < WORDS_MAX; i++)
        argv[i] = (char *)json_text(json_array_get(words, i));
    if (argv[0] == NULL || json_array_size(words) > WORDS_MAX)
        return fail(ERR_INVALID, "argv must have 1 to 64 words");

    int64_t mark = stopwatch_now();
    TRY(start_piped(argv, &pid, &output));
    ssize_t size = read(output, first, sizeof(first));
    int64_t took = stopwatch_lap(&mark);
    if (size < 0)
        return fail_system("cannot read a baseline's output");
    TRY(finish(pid));
    *report = json_pack("{sI so}", "took", (json_int_t)took, "output",
                        json_lossy(span_of(first, (size_t)size)));
    return OK;
}
