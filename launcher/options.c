#include "launcher/options.h"

#define START_TIMEOUT_DEFAULT 300
#define USAGE                                                                                 \
    "usage: ampoule-launcher --channel ADDRESS --own-dir DIR --peer-dir DIR --socket PATH "   \
    "[--start-timeout SECONDS] [--max-processes N] [--max-memory BYTES], or --install PATH, " \
    "or --version"

static RESULT take_number(const char *text, int64_t max, int64_t *number, const char *complaint)
{
    return text_to_number(text, 1, max, number) ? OK : fail(ERR_INVALID, complaint);
}

static RESULT take_option(const char *name, const char *value, struct options *options)
{
    if (text_equal(name, "--start-timeout"))
        return take_number(value, INT32_MAX, &options->start_timeout,
                           "--start-timeout must be a positive number of seconds");
    if (text_equal(name, "--max-processes"))
        return take_number(value, INT32_MAX, &options->max_processes,
                           "--max-processes must be a positive number");
    if (text_equal(name, "--max-memory"))
        return take_number(value, INT64_MAX, &options->max_memory,
                           "--max-memory must be a positive number of bytes");

    if (text_equal(name, "--install"))
        options->install = value;
    else if (text_equal(name, "--channel"))
        options->channel = value;
    else if (text_equal(name, "--own-dir"))
        options->own_dir = value;
    else if (text_equal(name, "--peer-dir"))
        options->peer_dir = value;
    else if (text_equal(name, "--socket"))
        options->socket = value;
    else
        return fail(ERR_INVALID, USAGE);
    return OK;
}

result options_parse(int argc, char **argv, struct options *options)
{
    *options = (struct options){.start_timeout = START_TIMEOUT_DEFAULT};
    options->version = argc == 2 && text_equal(argv[1], "--version");
    if (options->version)
        return OK;
    if (argc % 2 == 0)
        return fail(ERR_INVALID, USAGE);
    for (int i = 1; i < argc; i += 2)
        TRY(take_option(argv[i], argv[i + 1], options));

    bool complete = options->channel != NULL && options->own_dir != NULL &&
                    options->peer_dir != NULL && options->socket != NULL;
    if (options->install != NULL ? argc != 3 : !complete)
        return fail(ERR_INVALID, USAGE);
    return OK;
}
