/* The state folder: one control plane's for as long as it runs. */
#pragma once

#include "control-plane/link/certificate.h"
#include "control-plane/receipt/key.h"
#include "control-plane/store/store.h"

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
