/* The HTTP API of docs/api.md. */
#pragma once

#include "control-plane/link/links.h"
#include "control-plane/pool/fleet.h"
#include "control-plane/receipt/key.h"

struct api;

struct api_context {
    struct event_base *base;
    struct store *store;
    struct fleet *fleet;
    struct links *links;
    const char *installation_id;
    const struct receipt_key *receipt_key;
    void *owner;
    /* Requests have run, and may have written: call fleet_turn soon. */
    void (*needs_turn)(void *owner);
};

/* Takes the listening socket. The configuration says whether to serve HTTPS. */
RESULT api_open(const struct api_context *context, const struct config *config, int listen_fd,
                struct api **opened);
void api_drop(struct api **dropped);

/* Stops listening, and answers 503 to all but the calls into cells that are under way. */
void api_close(struct api *api);
bool api_is_idle(const struct api *api);

/* Answers 503 to every request that has no answer yet. */
void api_refuse_all(struct api *api);

/* Once the event loop has ended: sends the answers that are ready, and waits for no caller. */
void api_flush(struct api *api);

/* For the fleet's and the links' hooks of the same names. */
void api_committed(struct api *api, result outcome);
void api_cell_changed(struct api *api, const struct cell *cell);
void api_link_bound(struct api *api, const char *cell_id);
