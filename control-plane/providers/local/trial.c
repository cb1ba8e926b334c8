#include "control-plane/providers/local/trial.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/bwrap.h"
#include "control-plane/providers/local/folder.h"
#include "shared/util/clock.h"
#include "shared/util/formats.h"
#include "shared/util/log.h"
#include "shared/util/tree.h"

/* A trial takes milliseconds. This bounds the wait for one that hangs. */
#define TRIAL_TIMEOUT SECONDS(30)
#define TRIAL_BEAT 1000

static const struct {
    const char *path;
    const char *value;
    const char *advice;
} obstacles[] = {
    {"/proc/sys/user/max_user_namespaces", "0\n",
     "User namespaces are turned off: run `sysctl user.max_user_namespaces=65536` as root"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n",
     "User namespaces are turned off for ordinary users: run "
     "`sysctl kernel.unprivileged_userns_clone=1` as root"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "AppArmor restricts user namespaces: give bwrap a profile that allows `userns`, as "
     "docs/local.md shows"},
};

static const char *advise(const char *said)
{
    static const char *const symptoms[] = {"namespace", "uid map", "loopback", "mount proc"};
    bool is_about_isolation = false;
    char value[16];

    for (size_t i = 0; i < COUNT(symptoms); i++)
        is_about_isolation |= strstr(said, symptoms[i]) != NULL;
    if (!is_about_isolation)
        return "See docs/local.md";
    for (size_t i = 0; i < COUNT(obstacles); i++)
        if (!failed(kernel_read(obstacles[i].path, value, sizeof(value))) &&
            text_equal(value, obstacles[i].value))
            return obstacles[i].advice;
    return "This host does not allow the namespaces that a cell needs. A plain chroot never does, "
           "and a container may not; docs/local.md has the remedies";
}

static void await_exit(const struct process *process)
{
    struct pollfd exited = {.fd = process->pidfd, .events = POLLIN};
    struct awake_clock clock = {.beat = TRIAL_BEAT};
    int64_t deadline = clock_awake(&clock) + TRIAL_TIMEOUT;

    while (process->is_held && poll(&exited, 1, TRIAL_BEAT) <= 0 && clock_awake(&clock) < deadline)
        continue;
}

/* The trial's folder is named as a cell's is, so one left behind is removed as an orphan. */
static bool run_trial(const struct host *host, struct cell_spec *spec, char said[TAIL_SIZE])
{
    char id[UUID_SIZE];
    uuid_generate(id);
    SCOPED(text_drop) char *folder = text_format("%s/%s", host->folder, id);
    struct cell_setup setup = {host, id, folder, spec, .is_trial = true};
    struct process bwrap = {0};
    SCOPED(fd_drop) int report = -1;
    SCOPED(fd_drop) int output = -1;

    result outcome = programs_prepare(&setup);
    if (!failed(outcome))
        outcome = bwrap_start(&setup, &bwrap, &report, &output);
    await_exit(&bwrap);
    process_kill_group(&bwrap);
    await_exit(&bwrap);
    process_release(&bwrap);

    output_read_tail(output, said);
    if (!failed(outcome) && bwrap_status(folder, STATUS_EXIT_CODE) != 0)
        outcome = fail(ERR_UNAVAILABLE, "the launcher did not run");
    if (failed(outcome) && *said == '\0')
        text_copy(said, TAIL_SIZE, result_text(outcome));
    if (failed(upper_remove_folder(host->images, folder, &(struct problem){0})) ||
        failed(cgroup_remove(folder)) || failed(tree_remove(folder)))
        LOG(LOG_WARN, "local_cleanup_waiting", log_text("cell_id", id));
    return !failed(outcome);
}

static RESULT check_program(const char *path, bool changes_user, struct problem *problem)
{
    struct stat status;

    if (access(path, X_OK) != 0 || stat(path, &status) != 0)
        return complain_about(problem, path, fail_system("must be installed beside ampoule"));
    if (changes_user && !(status.st_mode & S_IXOTH))
        return complain(problem, ERR_INVALID,
                        "%s runs as an unprivileged user, who may not run it: chmod 755 it", path);
    return OK;
}

static RESULT check_programs(const struct host *host, bool has_image, struct problem *problem)
{
    if (!host->bwrap)
        return complain(problem, ERR_UNAVAILABLE,
                        "cells cannot be isolated: bwrap is not on the PATH. Install the package "
                        "bubblewrap");
    TRY(check_program(host->launcher, host->is_root || has_image, problem));
    return check_program(host->sidecar, host->is_root, problem);
}

static RESULT try_spec(const struct host *host, struct cell_spec *spec, struct problem *problem)
{
    char said[TAIL_SIZE];

    if (run_trial(host, spec, said))
        return OK;
    return complain(problem, ERR_UNAVAILABLE, "cells cannot be isolated: %s. %s", said,
                    advise(said));
}

result trial_check(struct trials *trials, const struct host *host, const struct pool_config *pool,
                   struct problem *problem)
{
    const char *digest = pool->release.policy_digest;

    if (json_object_get(trials->passed, digest) != NULL)
        return OK;
    TRY(check_programs(host, pool->spec->image != NULL, problem));
    if (trials->are_skipped)
        return OK;
    trials->is_running = true;
    result outcome = try_spec(host, pool->spec, problem);
    trials->is_running = false;
    if (!failed(outcome))
        json_object_set_new(trials->passed, digest, json_true());
    return outcome;
}
