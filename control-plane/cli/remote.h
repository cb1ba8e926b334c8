/* One leased cell as a client holds it: claimed, kept alive, used and released. */
#pragma once

#include "control-plane/cli/latch.h"
#include "control-plane/cli/pools.h"

/* Other threads may call through it with clients of their own, between claim and release. */
struct remote {
    struct client *client;
    json_t *lease; /* NULL while there is none */
    char lease_id[UUID_SIZE];
    struct secret *attestation;
    json_t *status; /* after release: the last that was seen, or NULL */

    pthread_t keepalive;
    int released; /* a latch */
};

/* Waits for a cell. The label goes into the lease's binding. Call remote_release even if it fails.
 */
RESULT remote_claim(struct remote *remote, struct client *client, const struct order *order,
                    const char *label, struct problem *problem);

/* Succeeds once the cell, if there is one, is proven gone. Cancelling does not cut it short. */
RESULT remote_release(struct remote *remote, struct problem *problem);

void remote_drop(struct remote *remote);

/* A path under the lease. */
PRINTF(2, 3) char *remote_path(const struct remote *remote, const char *format, ...);

/* A call with the lease's attestation. It borrows the path. */
struct call remote_call(const struct remote *remote, const char *method, const char *path);
