/*
 * `ampoule serve` runs the control plane in the foreground. control-plane/server/ does the work.
 * With --embedded it lends a private control plane to the program that started it, which is how the
 * Python client works with no server.
 */
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/client/embedded.h"
#include "cli/options/command.h"
#include "cli/terminal/say.h"
#include "control-plane/model/config.h"
#include "control-plane/server/server.h"

#define DEFAULT_CELLS 128
#define SUCCESSOR_SECONDS_MAX 3600

static int serve_configuration(const struct arguments *arguments)
{
    struct server_options options = {
        .config_path = argument_text(arguments, "config"),
        .ready_fd = -1,
        .lifeline_fd = -1,
        .watches_files = argument_is_given(arguments, "watch"),
        .fallback_path = argument_text(arguments, "fallback"),
        .revision = argument_text(arguments, "revision"),
    };
    struct problem problem = {0};

    if (failed(argument_number(arguments, "await-successor", 1, SUCCESSOR_SECONDS_MAX,
                               &options.successor_seconds, &problem)))
        return arguments_refuse(arguments, problem.text);
    result outcome = say_choose_log_level(LOG_INFO, &problem);
    if (!failed(outcome))
        outcome = server_run(&options, &problem);
    return command_exit_code(outcome, &problem);
}

static int watch_process(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/*
 * Prints where the control plane is, and waits until it is no longer wanted or has stopped. We
 * watch the parent as well as our input, because a fork of the parent holds that input open.
 */
static RESULT lend(const struct embedded *embedded, int parent, struct problem *problem)
{
    SCOPED(fd_drop) int supervisor = watch_process(embedded->supervisor);
    SCOPED(json_drop)
    json_t *address =
        json_pack("{ss ss}", "url", embedded->url, "token_file", embedded->token_path);
    struct pollfd ends[] = {
        {.fd = STDIN_FILENO, .events = POLLIN},
        {.fd = parent, .events = POLLIN},
        {.fd = supervisor, .events = POLLIN},
    };

    if (address == NULL)
        return complain(problem, ERR_INVALID, "the name of TMPDIR must be UTF-8");
    TRY(say_json(address, problem));
    if (TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1)) < 0)
        return complain_about(problem, "the control plane", fail_system("cannot wait"));
    return OK;
}

static int serve_embedded(const struct arguments *arguments)
{
    SCOPED(fd_drop) int parent = watch_process(getppid());
    struct embedded_options pool = {.target = DEFAULT_CELLS, .images = IMAGES_TOO};
    struct embedded embedded = {0};
    int64_t processes = 0;
    struct problem problem = {0};

    if (failed(argument_number(arguments, "cells", 1, POOL_TARGET_MAX, &pool.target, &problem)))
        return arguments_refuse(arguments, problem.text);
    if (failed(argument_number(arguments, "processes", 1, INT32_MAX, &processes, &problem)))
        return arguments_refuse(arguments, problem.text);
    SCOPED(json_drop) json_t *keys = json_pack("{sI}", "processes", (json_int_t)processes);
    pool.pool_keys = processes > 0 ? keys : NULL;
    result outcome = embedded_start(&embedded, &pool, &problem);
    if (!failed(outcome))
        outcome = embedded_await(&embedded, &problem);
    if (!failed(outcome))
        outcome = lend(&embedded, parent, &problem);
    const bool is_clean = embedded_stop(&embedded);
    const int exit_code = command_exit_code(outcome, &problem);
    return is_clean ? exit_code : EXIT_FAILURE;
}

static int serve(const struct arguments *arguments)
{
    static const char *const with_config[] = {"await-successor", "watch", "fallback"};
    const char *path = argument_text(arguments, "config");
    const bool is_embedded = argument_is_given(arguments, "embedded");

    if (is_embedded == (path != NULL) || arguments->operand_count > 0)
        return arguments_refuse(arguments, "serve takes --config FILE, or else --embedded");
    if (!is_embedded && argument_is_given(arguments, "cells"))
        return arguments_refuse(arguments, "--cells needs --embedded");
    if (!is_embedded && argument_is_given(arguments, "processes"))
        return arguments_refuse(arguments, "--processes needs --embedded");
    for (size_t i = 0; i < COUNT(with_config) && is_embedded; i++) {
        SCOPED(text_drop) char *complaint = text_format("--%s needs --config", with_config[i]);
        if (argument_is_given(arguments, with_config[i]))
            return arguments_refuse(arguments, complaint);
    }
    if (argument_is_given(arguments, "revision") && !argument_is_given(arguments, "fallback"))
        return arguments_refuse(arguments, "--revision needs --fallback");
    return is_embedded ? serve_embedded(arguments) : serve_configuration(arguments);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the control plane",
    .synopsis = "(--config FILE | --embedded) [OPTIONS]",
    .options =
        (const struct command_option[]){
            {"config", "FILE", "the configuration, such as `ampoule init` writes"},
            {"await-successor", "SECONDS", "after SIGTERM, serve on until the next one is waiting"},
            {"watch", NULL, "reload it whenever it changes, or a file that it names does"},
            {"fallback", "FILE", "keep a copy there, and start from that if the file is bad"},
            {"revision", "TEXT", "take a change that needs a restart only when TEXT is new"},
            {"embedded", NULL, "serve only the program that runs this, and leave nothing behind"},
            {"cells", "N", "with --embedded, the most cells at once (default 128)"},
            {"processes", "N", "with --embedded, the most processes in a cell (default 4096)"},
            {0},
        },
    .epilog =
        "SIGHUP reloads the configuration. SIGINT (Ctrl-C) stops every cell and then exits.\n"
        "SIGTERM answers what is in flight, and leaves the cells running for the next start.\n"
        "AMPOULE_LOG is debug, info (the default), warn, error or silent.\n"
        "\n"
        "--embedded prints {url, token_file} as a line of JSON. It stops every cell and removes\n"
        "its files once its standard input ends or has data, or its parent exits.",
    .main = serve,
};
