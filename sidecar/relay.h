/* Requests that the launcher serves: a stream of the link, joined to a stream of the channel. */
#pragma once

#include "shared/wire.h"
#include "sidecar/sanitize.h"

struct route {
    bool upload;           /* the caller sends data, and then a finish */
    uint64_t download_max; /* how much data the launcher may send */
};

/* On success the relay owns the caller's stream. */
RESULT relay_open(struct stream *caller, const struct sanitized *request, struct route route);
