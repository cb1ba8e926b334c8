/* The command line, as docs/protocol.md gives it. */
#pragma once

#include "shared/result.h"

/* The texts are borrowed from argv. */
struct options {
    bool version;
    const char *install;
    const char *channel;
    const char *own_dir;
    const char *peer_dir;
    const char *socket;
    int64_t start_timeout; /* seconds */
    int64_t max_processes; /* 0 for no limit */
    int64_t max_memory;    /* bytes; 0 for no limit */
};

RESULT options_parse(int argc, char **argv, struct options *options);
