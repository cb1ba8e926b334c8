/* The control plane that a client command talks to: AMPOULE_URL's, or else an embedded one. */
#pragma once

#include "control-plane/cli/embedded.h"
#include "shared/credential/attestation.h"

/* It does not change once open, so threads may share it. */
struct session {
    char id[UUID_SIZE];
    const char *purpose; /* the command's name, which goes into each lease's binding */
    char *url;           /* with no slash at its end */
    bool is_loopback;
    const char *ca_file; /* NULL to trust the system's authorities */
    struct secret *token;
    int64_t retry_seconds;
    int64_t keepalive_seconds;
    struct embedded embedded;
    int cancel;    /* a latch: the work is to stop */
    json_t *pools; /* as they were at the start */
};

/*
 * An embedded control plane's pool gets that target and keeps that many warm. Call it before any
 * thread is started. Signals cancel the work from here on. Call session_close even if it fails.
 */
RESULT session_open(struct session *session, const char *purpose, int64_t target, int64_t warm,
                    struct problem *problem);

/* False if an embedded control plane may have left something behind. */
bool session_close(struct session *session);
