/* ampoule run */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "control-plane/cli/artifacts.h"
#include "control-plane/cli/attach.h"
#include "control-plane/cli/interrupt.h"
#include "control-plane/cli/receipts.h"
#include "control-plane/cli/say.h"
#include "control-plane/cli/settings.h"
#include "control-plane/common/tree.h"

#define EXIT_TIMED_OUT 124

struct run {
    struct settings settings;
    json_t *argv;
    json_t *env;
    const char *receipt; /* or NULL */
    int exit_code;
};

static void run_drop(struct run *run)
{
    settings_drop(&run->settings);
    json_drop(&run->argv);
    json_drop(&run->env);
}

/* NAME alone takes its value from our own environment, which keeps a secret off the argv. */
static RESULT add_variable(json_t *env, const char *assignment, struct problem *problem)
{
    size_t length = strcspn(assignment, "=");
    SCOPED(text_drop) char *name = text_format("%.*s", (int)length, assignment);
    const char *value = assignment[length] == '=' ? assignment + length + 1 : getenv(name);

    if (length == 0 || value == NULL)
        return complain(problem, ERR_INVALID,
                        "--env takes NAME=VALUE, or the NAME of a variable that is set");
    if (json_object_set_new(env, name, json_string(value)) != 0)
        return complain(problem, ERR_INVALID, "--env takes valid UTF-8");
    return OK;
}

static RESULT read_arguments(const struct arguments *arguments, struct run *run,
                             struct problem *problem)
{
    run->argv = json_array();
    run->env = json_object();
    if (arguments->operand_count == 0)
        return complain(problem, ERR_INVALID, "run needs a command, as in: ampoule run -- ls -l");
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (json_array_append_new(run->argv, json_string(arguments->operands[i])) != 0)
            return complain(problem, ERR_INVALID, "word %zu of the command is not valid UTF-8",
                            i + 1);
    }
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (text_equal(arguments->options[i].name, "env"))
            TRY(add_variable(run->env, arguments->options[i].value, problem));
    }
    run->receipt = argument_text(arguments, "receipt");
    if (run->receipt != NULL)
        TRY(receipt_check_path(run->receipt, problem));
    return settings_read(arguments, &run->settings, problem);
}

static RESULT collect(struct run *run, const struct remote *remote, struct problem *problem)
{
    const struct settings *settings = &run->settings;
    SCOPED(harvest_drop)
    struct harvest harvest = {.remote = remote, .bytes_max = settings->artifact_bytes_max};
    const json_t *skipped = NULL;
    size_t position = 0;

    TRY(artifacts_collect(&harvest, settings->artifacts, settings->artifacts_dir, problem));
    json_array_foreach (harvest.skipped, position, skipped)
        say("artifact %s is left out: %s", json_get_text(skipped, "path"),
            json_get_text(skipped, "reason"));
    /* A command that failed says more with its own code, and explains what is missing. */
    if (harvest.is_incomplete && run->exit_code == EXIT_SUCCESS)
        run->exit_code = EXIT_OWN_FAILURE;
    return OK;
}

static RESULT use_cell(struct run *run, struct remote *remote, struct client *client,
                       struct problem *problem)
{
    const struct settings *settings = &run->settings;
    bool has_artifacts = json_array_size(settings->artifacts) > 0;
    SCOPED(json_drop) json_t *request = execution_request(run->argv, run->env, settings->timeout);
    SCOPED(execution_drop) struct execution execution = {0};
    struct order order = {0};

    TRY(pools_order(client->session, settings->pool, settings->timeout,
                    has_artifacts || settings->copies.count > 0, &order, problem));
    if (has_artifacts)
        TRY(complain_about(problem, settings->artifacts_dir, tree_make(settings->artifacts_dir)));
    TRY(remote_claim(remote, client, &order, "run", problem));
    TRY(copy_plan_send(&settings->copies, remote, problem));
    TRY(attach_run(&execution, remote, request, problem));

    bool timed_out = json_is_true(json_object_get(execution.result, "timed_out"));
    run->exit_code = timed_out ? EXIT_TIMED_OUT : execution_exit_code(&execution);
    return collect(run, remote, problem);
}

static int exit_code_of_failure(result outcome, const struct problem *problem)
{
    /* As in a shell, these two end a command without a word. */
    if (interrupt_signal() != 0)
        return EXIT_BY_SIGNAL(interrupt_signal());
    if (outcome.os_error == EPIPE)
        return EXIT_BY_SIGNAL(SIGPIPE);
    say("%s", problem->text);
    return EXIT_OWN_FAILURE;
}

static int run_in_session(struct run *run, const struct session *session)
{
    SCOPED(client_drop) struct client client = client_of(session, session->cancel);
    SCOPED(remote_drop) struct remote remote = {0};
    struct problem problem = {0};

    result outcome = use_cell(run, &remote, &client, &problem);
    int exit_code = failed(outcome) ? exit_code_of_failure(outcome, &problem) : run->exit_code;
    if (failed(remote_release(&remote, &problem))) {
        say("%s", problem.text);
        exit_code = EXIT_OWN_FAILURE;
    }
    if (run->receipt != NULL && remote.lease != NULL &&
        failed(receipt_save(&remote, run->receipt, &problem))) {
        say("the receipt is not saved: %s", problem.text);
        exit_code = EXIT_OWN_FAILURE;
    }
    return exit_code;
}

static int run_main(const struct arguments *arguments)
{
    SCOPED(run_drop) struct run run = {0};
    struct problem problem = {0};
    struct session session = {0};

    if (failed(read_arguments(arguments, &run, &problem)))
        return arguments_refuse(arguments, problem.text);
    /* With none warm, an embedded pool makes a cell for our claim and for nothing else. */
    result opened = session_open(&session, "run", 1, 0, &problem);
    int exit_code =
        failed(opened) ? exit_code_of_failure(opened, &problem) : run_in_session(&run, &session);
    return session_close(&session) ? exit_code : EXIT_OWN_FAILURE;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run one command in a fresh cell",
    .synopsis = "[OPTIONS] -- COMMAND...",
    .options =
        (const struct command_option[]){
            {"timeout", "SECONDS", "kill the command after this long (default: never)"},
            {"env", "NAME[=VALUE]", "set a variable, or pass one on; repeatable"},
            {"receipt", "FILE", "save the lease's signed receipt, for `ampoule verify`"},
            SETTINGS_OPTIONS,
            {0},
        },
    .notes =
        "Stdin, stdout, stderr, signals and the exit code pass through; a second Ctrl-C kills.\n"
        "124 is a timeout, 125 Ampoule's own failure, and 126 and 127 are as in a shell.\n"
        "It returns once the cell is proven gone.\n\n" SETTINGS_NOTES,
    .wraps_program = true,
    .main = run_main,
};
