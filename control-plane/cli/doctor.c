/* ampoule doctor */
#include <stdlib.h>

#include "control-plane/cli/command.h"
#include "control-plane/cli/interrupt.h"
#include "control-plane/cli/pools.h"
#include "control-plane/cli/say.h"
#include "control-plane/common/members.h"
#include "control-plane/doctor/checks.h"
#include "control-plane/server/listen.h"
#include "control-plane/server/state.h"

static const char *const labels[CHECK_VERDICT_COUNT] = {
    [CHECK_PASS] = "pass",
    [CHECK_WARN] = "warn",
    [CHECK_COULD_NOT_RUN] = "NOT RUN",
    [CHECK_FAIL] = "FAIL",
};

static RESULT check_readiness(const struct session *session, struct problem *problem)
{
    SCOPED(client_drop) struct client client = client_of(session, session->cancel);
    SCOPED(call_drop) struct call call = {.method = "GET", .path = "/readyz"};

    return client_call(&client, &call, problem);
}

/* The operator's token would not show that a tenant's is refused, as all are after a restore. */
static RESULT check_tenants(const struct session *session, struct problem *problem)
{
    struct session as_tenants = *session;
    SCOPED(json_drop) json_t *pools = NULL;

    as_tenants.token = NULL;
    return session->config != NULL ? pools_fetch_all(&as_tenants, &pools, problem) : OK;
}

static void check_running_pool(json_t *checks, const json_t *pool)
{
    const json_t *failure = json_object_get(pool, "last_failure");

    if (json_is_object(failure))
        checks_add(checks, "server", CHECK_FAIL, "`ampoule status` has the detail and its remedy",
                   "the cells of pool %s fail to start: %s", json_get_text_or(pool, "name", "-"),
                   json_get_text_or(failure, "reason", "-"));
}

/* With no path, the one that the variables name. */
static void check_server(json_t *checks, const char *config_path)
{
    const char *remedy =
        config_path != NULL ? "send the server SIGHUP if a token has changed, and read its log"
                            : "check AMPOULE_URL, AMPOULE_TOKEN_FILE and AMPOULE_CA_FILE, and that "
                              "the server runs; with no URL, `run` needs no server";
    SCOPED(session_drop) struct session session = {0};
    SCOPED(json_drop) json_t *pools = NULL;
    struct problem problem = {0};

    if (failed(session_open_operator(&session, config_path, &problem)) ||
        failed(pools_fetch_all(&session, &pools, &problem)) ||
        failed(check_tenants(&session, &problem)) || failed(check_readiness(&session, &problem))) {
        checks_add(checks, "server", CHECK_FAIL, remedy, "%s", problem.text);
        return;
    }
    CHECK_PASSED(checks, "server", "%s is ready, and accepts the token", session.url);
    for (size_t i = 0; i < json_array_size(pools); i++)
        check_running_pool(checks, json_array_get(pools, i));
}

static void check_address(json_t *checks, const char *key, const char *address)
{
    SCOPED(fd_drop) int fd = -1;
    struct problem problem = {0};

    if (failed(listen_on(address, &fd, &problem)))
        checks_add(checks, "server", CHECK_FAIL, "choose another address, or stop what holds it",
                   "%s: %s", key, problem.text);
    else
        CHECK_PASSED(checks, "server", "none is running, and its %s, %s, is free", key, address);
}

static void check_server_or_addresses(json_t *checks, const struct config *config)
{
    result holder = state_find_holder(config->state_dir);

    if (!failed(holder)) {
        check_server(checks, config->path);
    } else if (holder.code == ERR_NOT_FOUND) {
        check_address(checks, "listen", config->listen);
        if (config->kubernetes != NULL)
            check_address(checks, "link_listen", config->kubernetes->link_listen);
    } else {
        checks_add(checks, "server", CHECK_COULD_NOT_RUN, "run it as the server's user", "%s: %s",
                   config->state_dir, result_text(holder));
    }
}

static void check_configuration(json_t *checks, const char *path)
{
    SCOPED(config_drop) struct config *config = NULL;
    struct problem problem = {0};

    if (failed(config_load(path, &config, &problem))) {
        checks_add(checks, "configuration", CHECK_FAIL,
                   "mend what it names (docs/configuration.md has every key), or start anew with "
                   "`ampoule init DIR`",
                   "%s", problem.text);
        checks_add(checks, "the_rest", CHECK_COULD_NOT_RUN, "run this again once it loads",
                   "every other check needs the configuration");
        return;
    }
    CHECK_PASSED(checks, "configuration", "%s is valid", config->path);
    check_keys(checks, config);
    check_certificate(checks, config);
    check_state_folder(checks, config);
    check_server_or_addresses(checks, config);
    check_local_pools(checks, config);
    check_cluster(checks, config);
}

static enum check_verdict verdict_of(const json_t *check)
{
    enum check_verdict verdict = CHECK_PASS;

    while (verdict < CHECK_FAIL &&
           !text_equal(check_verdict_names[verdict], json_get_text(check, "verdict")))
        verdict++;
    return verdict;
}

static size_t count_of(const json_t *checks, enum check_verdict verdict)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(checks); i++)
        count += verdict_of(json_array_get(checks, i)) == verdict;
    return count;
}

static void show_text(const json_t *checks)
{
    const json_t *check = NULL;
    size_t position = 0;

    json_array_foreach (checks, position, check) {
        say_output("%-8s %-14s %s", labels[verdict_of(check)], json_get_text(check, "name"),
                   json_get_text(check, "text"));
        if (json_get_text(check, "remedy") != NULL)
            say_output("%-23s remedy: %s", "", json_get_text(check, "remedy"));
    }
    say_output("%s", "");
    say_output("%zu passed, %zu warned, %zu failed, %zu could not run.",
               count_of(checks, CHECK_PASS), count_of(checks, CHECK_WARN),
               count_of(checks, CHECK_FAIL), count_of(checks, CHECK_COULD_NOT_RUN));
}

static int doctor_main(const struct arguments *arguments)
{
    const char *config_path = argument_text(arguments, "config");
    SCOPED(json_drop) json_t *checks = json_array();
    struct problem problem = {0};

    if (arguments->operand_count != 0)
        return arguments_refuse(arguments, "doctor takes only options; name a file with --config");
    interrupt_watch(); /* so that Ctrl-C leaves no trial cell's folder behind */
    if (config_path != NULL)
        check_configuration(checks, config_path);
    else if (session_given_url() != NULL)
        check_server(checks, NULL);
    else
        check_local_pools(checks, NULL);
    if (interrupt_signal() != 0)
        return EXIT_BY_SIGNAL(interrupt_signal());

    bool is_well = count_of(checks, CHECK_FAIL) + count_of(checks, CHECK_COULD_NOT_RUN) == 0;
    SCOPED(json_drop) json_t *report = json_pack("{sb sO}", "ok", is_well, "checks", checks);
    result shown = OK;
    if (argument_text(arguments, "json") != NULL)
        shown = say_json(report, &problem);
    else
        show_text(checks);
    return is_well ? command_exit_code(shown, &problem) : EXIT_FAILURE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the set-up, and say how to mend what is wrong",
    .synopsis = "[--config FILE] [--json]",
    .options =
        (const struct command_option[]){
            {"config", "FILE", "check this configuration, whether or not it is being served"},
            {"json", NULL, "print JSON"},
            {0},
        },
    .notes =
        "Without --config it checks what `ampoule run` would use: AMPOULE_URL's server, or else\n"
        "this machine. It exits with 1 if a check failed or could not run.",
    .main = doctor_main,
};
