/*
 * The entry point of `ampoule`. It prepares the process, and runs the command that the first
 * argument names. To add a command, write a file in commands/ and add it to the table below.
 *
 * The folders of cli/ are listed here from the top down. Each uses only those below it.
 *
 *     commands/   one file for each command
 *     batch/      the tasks, attempts and results of `ampoule batch`
 *     doctor/     the checks of `ampoule doctor` and `ampoule check`
 *     verify/     finding, checking and counting receipts, for `ampoule verify`
 *     reports/    what `audit`, `cells`, `egress` and `status` print
 *     options/    argument parsing, and the options that several commands share
 *     images/     building, uploading and pushing images
 *     copy/       copying files into and out of a cell
 *     client/     the API client, and the embedded control plane
 *     terminal/   messages, tables and Ctrl-C
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/options/command.h"
#include "cli/terminal/say.h"
#include "shared/util/json.h"
#include "shared/util/self.h"
#include "shared/util/suggest.h"

/* Each command is defined by its file in commands/, and only this table refers to it. */
extern const struct command audit_command, backup_command, batch_command, cells_command,
    check_command, claim_command, copy_command, doctor_command, egress_command, exec_command,
    images_command, init_command, release_command, restore_command, run_command, serve_command,
    status_command, verify_command;

/* The help lists them in this order. */
static const struct command *const commands[] = {
    &run_command,    &batch_command,   &claim_command,   &exec_command,   &copy_command,
    &egress_command, &release_command, &images_command,  &init_command,   &serve_command,
    &status_command, &cells_command,   &check_command,   &doctor_command, &audit_command,
    &verify_command, &backup_command,  &restore_command,
};

/* Each cell and each job holds several descriptors, so the usual limit of 1,024 is too low. */
static void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static RESULT prepare_process(void)
{
    allow_all_descriptors();
    TRY(self_fill_standard_descriptors());
    TRY(self_hide_memory());
    /* Whoever started us may have ignored SIGCHLD, which would make waitpid fail. */
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return fail_system("cannot set up signals");
    return OK;
}

static void list_commands(int fd)
{
    dprintf(fd, "Ampoule runs each evaluation in a sandbox that is used once, and then proves it "
                "gone.\n\nUsage: ampoule COMMAND [OPTIONS]\n\n");
    for (size_t i = 0; i < COUNT(commands); i++)
        dprintf(fd, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    dprintf(fd, "\n`ampoule COMMAND --help` describes one, and `ampoule --version` gives the "
                "version.\n");
}

static int run_command_line(int argc, char **argv)
{
    json_setup();
    result prepared = prepare_process();
    if (failed(prepared)) {
        say("%s", result_text(prepared));
        return EXIT_OWN_FAILURE;
    }

    if (argc < 2) {
        list_commands(STDERR_FILENO);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    if (text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
        list_commands(STDOUT_FILENO);
        return EXIT_SUCCESS;
    }
    if (text_equal(name, "--version")) {
        dprintf(STDOUT_FILENO, "ampoule %s\n", AMPOULE_VERSION);
        return EXIT_SUCCESS;
    }

    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (text_equal(name, commands[i]->name))
            return command_main(commands[i], argc - 1, argv + 1);
        suggestion_offer(&suggestion, commands[i]->name);
    }
    say("there is no command %s%s (see ampoule --help)", name, suggestion.hint);
    return EXIT_USAGE;
}

/* The libraries would take a millisecond to free what the kernel is about to. */
int main(int argc, char **argv)
{
    const int exit_code = run_command_line(argc, argv);

    (void)fflush(NULL);
    quick_exit(exit_code);
}
