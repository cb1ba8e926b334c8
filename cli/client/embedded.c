#include "cli/client/embedded.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client/cache.h"
#include "cli/terminal/say.h"
#include "control-plane/config/init.h"
#include "control-plane/server/server.h"
#include "shared/util/tree.h"

/* Where the supervisor and the server hold their ends of the two pipes. */
#define READY_FD 3
#define LIFELINE_FD 4

/* `run` has no option for this limit, and builds that pass under Docker or podman must fit in it.
 */
#define PROCESSES 4096

/* The largest values that a configuration takes. */
#define ANY_SIZE "1024Ti"
#define ANY_CPU "1024"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static void set_stop_signals(void (*disposition)(int))
{
    for (size_t i = 0; i < COUNT(stop_signals); i++)
        (void)signal(stop_signals[i], disposition);
}

static int wait_status(pid_t child)
{
    int status = -1;
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child ? status : -1;
}

/* Runs a server in a child, which alone holds ready_fd from then on. Returns its wait status. */
static int serve_in_child(struct server_options options)
{
    struct problem problem = {0};

    pid_t server = fork();
    if (server == 0) {
        set_stop_signals(SIG_DFL);
        bool served = !failed(server_run(&options, &problem));
        if (!served)
            say("%s", problem.text);
        /* The command waits for this, and the libraries' farewells take over a millisecond. */
        quick_exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (server < 0)
        say("%s", result_text(fail_system("cannot start the control plane")));
    fd_drop(&options.ready_fd);
    return server > 0 ? wait_status(server) : -1;
}

/* Serves the configuration in the folder, and returns whether every cell is proven gone. */
static bool serve_folder(const char *folder, bool skips_trials)
{
    SCOPED(text_drop) char *config_path = text_format("%s/" INIT_CONFIG_FILE, folder);

    dprintf(READY_FD, "%s/" INIT_TENANT_TOKEN_FILE "%c", folder, '\0');
    int status = serve_in_child((struct server_options){.config_path = config_path,
                                                        .ready_fd = READY_FD,
                                                        .lifeline_fd = LIFELINE_FD,
                                                        .skips_trials = skips_trials});
    if (status < 0 || WIFEXITED(status))
        return status == 0;

    /*
     * A server that was killed has left its cells running. We start another with its lifeline
     * already closed, and that one stops them.
     */
    int cut[2];
    if (pipe2(cut, O_CLOEXEC) != 0)
        return false;
    fd_drop(&cut[1]);
    return serve_in_child((struct server_options){.config_path = config_path,
                                                  .ready_fd = -1,
                                                  .lifeline_fd = cut[0],
                                                  .skips_trials = skips_trials}) == 0;
}

/*
 * Leaves the command's terminal and closes its descriptors, so that we keep none of its pipes open.
 */
static RESULT detach(int ready_fd, int lifeline_fd)
{
    int ready = fcntl(ready_fd, F_DUPFD, LIFELINE_FD + 1);
    int lifeline = fcntl(lifeline_fd, F_DUPFD, LIFELINE_FD + 1);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup3(ready, READY_FD, O_CLOEXEC) < 0 || dup3(lifeline, LIFELINE_FD, O_CLOEXEC) < 0)
        return fail_system("cannot detach");
    closefrom(LIFELINE_FD + 1);
    set_stop_signals(SIG_IGN);
    return OK;
}

static RESULT configure(const char *folder, const struct embedded_options *options,
                        struct problem *problem)
{
    SCOPED(text_drop) char *images_dir = NULL;
    SCOPED(json_drop)
    json_t *keys = json_pack("{s{s[s] ss ss ss ss}}", "on_demand", "images", "*", "privileges",
                             "root", "memory", ANY_SIZE, "cpu", ANY_CPU, "disk", ANY_SIZE);

    json_object_set_new(keys, "processes", json_integer(PROCESSES));
    if (options->pool_keys != NULL)
        json_object_update_new(keys, json_deep_copy(options->pool_keys));
    if (options->images != IMAGES_NONE)
        TRY(cache_make(CACHE_IMAGES, &images_dir, problem));
    const struct init_options init = {
        .listen = "127.0.0.1:0",
        .target = options->target,
        .warm = options->warm,
        .pool_keys = keys,
        .images_dir = images_dir,
    };
    return config_init(folder, &init, problem);
}

static bool supervise(const struct embedded_options *options, int ready_fd, int lifeline_fd)
{
    SCOPED(text_drop) char *folder = NULL;
    struct problem problem = {0};

    if (failed(complain_about(&problem, "the control plane", detach(ready_fd, lifeline_fd))) ||
        failed(tree_make_temporary(&folder, &problem))) {
        say("%s", problem.text);
        return false;
    }
    bool configured = !failed(configure(folder, options, &problem));
    if (!configured)
        say("%s", problem.text);
    bool clean = configured && serve_folder(folder, options->images == IMAGES_ONLY);

    result removed = tree_remove(folder);
    if (failed(removed))
        say("%s: %s", folder, result_text(removed));
    return clean && !failed(removed);
}

/* Reads up to the delimiter, and gives NULL if it never comes. */
static char *read_field(FILE *stream, char delimiter)
{
    char *field = NULL;
    size_t capacity = 0;

    ssize_t length = getdelim(&field, &capacity, delimiter, stream);
    if (length > 0 && field[length - 1] == delimiter)
        field[length - 1] = '\0';
    else
        text_drop(&field);
    return field;
}

result embedded_start(struct embedded *embedded, const struct embedded_options *options,
                      struct problem *problem)
{
    int ready[2];
    int lifeline[2];

    TRY(say_choose_log_level(LOG_SILENT, problem));
    if (pipe2(ready, O_CLOEXEC) != 0 || pipe2(lifeline, O_CLOEXEC) != 0)
        return complain_about(problem, "the control plane", fail_system("cannot make a pipe"));
    pid_t supervisor = fork();
    if (supervisor < 0)
        return complain_about(problem, "the control plane", fail_system("cannot fork"));
    if (supervisor == 0)
        _exit(supervise(options, ready[1], lifeline[0]) ? EXIT_SUCCESS : EXIT_FAILURE);

    *embedded = (struct embedded){.supervisor = supervisor, .lifeline = lifeline[1]};
    fd_drop(&ready[1]);
    fd_drop(&lifeline[0]);
    embedded->ready = fdopen(ready[0], "r");
    REQUIRE(embedded->ready != NULL);
    return OK;
}

result embedded_await(struct embedded *embedded, struct problem *problem)
{
    FILE *stream = embedded->ready;

    embedded->ready = NULL;
    embedded->token_path = read_field(stream, '\0');
    embedded->url = read_field(stream, '\n');
    (void)fclose(stream);
    if (embedded->url != NULL)
        return OK;
    (void)embedded_stop(embedded); /* so that the cause is said first */
    return complain(problem, ERR_UNAVAILABLE, "the embedded control plane did not start");
}

bool embedded_stop(struct embedded *embedded)
{
    if (embedded->supervisor == 0)
        return true;
    fd_drop(&embedded->lifeline);
    bool clean = wait_status(embedded->supervisor) == 0;
    embedded->supervisor = 0;
    text_drop(&embedded->url);
    text_drop(&embedded->token_path);
    return clean;
}
