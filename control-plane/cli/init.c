/* ampoule init */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control-plane/cli/command.h"
#include "control-plane/cli/say.h"
#include "control-plane/config/init.h"

#define DEFAULT_LISTEN "127.0.0.1:3217"

static int init(const struct arguments *arguments)
{
    struct init_options options = {.listen = argument_text(arguments, "listen")};
    struct problem problem = {0};

    if (arguments->operand_count != 1)
        return arguments_refuse(arguments, "init takes one folder");
    if (options.listen == NULL)
        options.listen = DEFAULT_LISTEN;

    const char *dir = arguments->operands[0];
    if (failed(config_init(dir, &options, &problem))) {
        say("%s", problem.text);
        return EXIT_FAILURE;
    }
    dprintf(STDOUT_FILENO,
            "Wrote a configuration and fresh keys to %s. Serve it:\n\n"
            "  ampoule serve --config %s/" INIT_CONFIG_FILE "\n\n"
            "and use it from another terminal:\n\n"
            "  export AMPOULE_URL=http://%s AMPOULE_TOKEN_FILE=%s/" INIT_TENANT_TOKEN_FILE "\n"
            "  ampoule run -- python3 -c 'print(6*7)'\n",
            dir, dir, options.listen, dir);
    return EXIT_SUCCESS;
}

const struct command init_command = {
    .name = "init",
    .summary = "Write a working configuration with fresh keys",
    .synopsis = "[--listen HOST:PORT] DIR",
    .options =
        (const struct command_option[]){
            {"listen", "HOST:PORT", "where the API will listen (default " DEFAULT_LISTEN ")"},
            {0},
        },
    .notes = "DIR is made if need be. No file is ever overwritten.",
    .main = init,
};
