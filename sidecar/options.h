/* The sidecar's command line. docs/protocol.md describes it. */
#pragma once

#include "shared/address.h"

struct options {
    const char *cell_id;
    const char *link;
    const char *link_ca;
    const char *token_file;
    const char *own_dir;
    const char *peer_dir;
    struct address channel;
    int64_t start_timeout; /* milliseconds */
    int kill_fd;           /* or -1 */
};

/* Says on standard error what is wrong, if anything is. The texts are borrowed from argv. */
bool options_parse(int argc, char **argv, struct options *options);
