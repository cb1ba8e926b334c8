#include "sidecar/options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "shared/clock.h"
#include "shared/credential/attestation.h"

static const char usage[] =
    "usage: ampoule-sidecar --cell ID --link ADDRESS --link-ca FILE --token-file FILE\n"
    "                       --channel ADDRESS --own-dir DIR --peer-dir DIR\n"
    "                       [--start-timeout SECONDS] [--kill-fd N]\n";

struct flag {
    const char *name;
    const char **value;
    bool required;
};

static bool refuse(const char *flag, const char *why)
{
    (void)fprintf(stderr, "ampoule-sidecar: %s: %s\n%s", flag, why, usage);
    return false;
}

static bool read_flags(int argc, char **argv, const struct flag *flags, size_t count)
{
    for (int at = 1; at < argc; at += 2) {
        size_t i = 0;
        while (i < count && !text_equal(argv[at], flags[i].name))
            i++;
        if (i == count)
            return refuse(argv[at], "unknown option");
        if (at + 1 == argc)
            return refuse(argv[at], "needs a value");
        *flags[i].value = argv[at + 1];
    }
    for (size_t i = 0; i < count; i++) {
        if (flags[i].required && *flags[i].value == NULL)
            return refuse(flags[i].name, "is required");
    }
    return true;
}

static bool read_addresses(const char *channel, struct options *options)
{
    struct address link;

    result outcome = address_parse(options->link, &link);
    if (failed(outcome) && outcome.code != ERR_NOT_FOUND) /* a name is looked up for each dial */
        return refuse("--link", result_text(outcome));
    outcome = address_parse(channel, &options->channel);
    return !failed(outcome) || refuse("--channel", result_text(outcome));
}

bool options_parse(int argc, char **argv, struct options *options)
{
    const char *channel = NULL;
    const char *start_timeout = "300";
    const char *kill_fd = NULL;
    const struct flag flags[] = {
        {"--cell", &options->cell_id, true},
        {"--link", &options->link, true},
        {"--link-ca", &options->link_ca, true},
        {"--token-file", &options->token_file, true},
        {"--channel", &channel, true},
        {"--own-dir", &options->own_dir, true},
        {"--peer-dir", &options->peer_dir, true},
        {"--start-timeout", &start_timeout, false},
        {"--kill-fd", &kill_fd, false},
    };
    int64_t seconds = 0;
    int64_t fd = -1;

    if (!read_flags(argc, argv, flags, COUNT(flags)) || !read_addresses(channel, options))
        return false;
    if (options->cell_id[0] == '\0' || strlen(options->cell_id) >= UUID_SIZE)
        return refuse("--cell", "must have 1 to 36 bytes");
    if (!text_to_number(start_timeout, 1, INT_MAX, &seconds))
        return refuse("--start-timeout", "must be a positive whole number");
    if (kill_fd != NULL && !text_to_number(kill_fd, 0, INT_MAX, &fd))
        return refuse("--kill-fd", "must be a descriptor's number");
    options->start_timeout = SECONDS(seconds);
    options->kill_fd = (int)fd;
    return true;
}
