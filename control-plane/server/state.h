/* The state folder: one control plane's for as long as it runs. */
#pragma once

#include "control-plane/link/certificate.h"
#include "control-plane/receipt/key.h"
#include "control-plane/store/store.h"

#define STATE_URL_FILE "url"

struct state {
    int lock_fd;
    struct store *store;
    struct installation installation;
    struct link_certificate certificate;
    struct receipt_key receipt_key;
};

/* Creates the folder if need be, locks it, and completes a restore that was cut off. */
RESULT state_lock(const char *folder, int *lock_fd, struct problem *problem);

/* Locks the folder and opens what it holds. Drop the state whether or not this succeeds. */
RESULT state_open(const char *folder, struct state *state, struct problem *problem);
void state_drop(struct state *state);

/* Leaves the URL in the folder, since with port 0 the configuration does not tell it. */
RESULT state_publish_url(const char *folder, const char *url);

/*
 * These two are for other processes, and change nothing. The first fails with ERR_NOT_FOUND if no
 * control plane holds the folder. The second gives the URL of the one that does.
 */
RESULT state_find_holder(const char *folder);
RESULT state_read_url(const char *folder, char **url);
