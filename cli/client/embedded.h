/*
 * Runs a control plane for one command, in a private temporary folder. session.c starts one when
 * AMPOULE_URL is not set.
 *
 *     command --lifeline--> supervisor --> server
 *
 * The lifeline is a pipe. However the command ends, even by kill -9, its end of the pipe closes.
 * The server then stops every cell. The supervisor, a process in a session of its own, made the
 * folder and now removes it.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "shared/util/json.h"

enum embedded_images {
    IMAGES_NONE, /* so the user's cache is left alone */
    IMAGES_TOO,
    IMAGES_ONLY, /* every claim names an image, so the pool's own cell needs no trial */
};

/* The one pool. Its operator is the user, so a claim may ask it for anything. */
struct embedded_options {
    int64_t target;
    int64_t warm;
    const json_t *pool_keys; /* more keys for the pool, or NULL */
    enum embedded_images images;
};

struct embedded {
    pid_t supervisor; /* 0 if there is none */
    int lifeline;
    FILE *ready; /* where the next two come from, until they have come */
    char *url;
    char *token_path;
};

/* This forks, so call it before any thread is started. Call embedded_stop even if it fails. */
RESULT embedded_start(struct embedded *embedded, const struct embedded_options *options,
                      struct problem *problem);

/* Call it after a start that has succeeded. It waits until the server listens. */
RESULT embedded_await(struct embedded *embedded, struct problem *problem);

/*
 * Waits for the cleanup. Returns false if something may be left, and the supervisor has said why.
 */
bool embedded_stop(struct embedded *embedded);
