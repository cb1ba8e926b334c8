/*
 * What the control plane asks of whatever runs cells, and what it hears back.
 *
 * No operation blocks for long or fails: each starts work, and outcomes come as events, during the
 * call or later. An event only reports a fact, so a provider may send one twice, late, or about a
 * cell that has ended. Arguments are borrowed for the call. The control plane commits its intent
 * before each operation, and may be killed between any two steps.
 *
 *     create -> created -> (commit) -> start -> verified ... stop -> stopped -> (commit) -> discard
 */
#pragma once

#include <netinet/in.h>

#include "control-plane/model/cell.h"
#include "shared/util/result.h"

/* Starts the description of a limit that this host gives no way to keep. */
#define LIMIT_NOT_KEPT "not kept: "

struct event_base;
struct image_store;
struct provider;

/* A stop counts as proof only if it comes back with all of these unchanged. */
struct stop_order {
    char cell_id[UUID_SIZE];
    char provider_cell_id[IDENTIFIER_SIZE]; /* empty if none was recorded */
    char lease_id[UUID_SIZE];               /* empty if it was never leased */
    int64_t generation;
    enum disposition disposition;

    bool lacks_cause; /* the cell died, and only a symptom is known; the proof does not depend on it
                       */
};

/* What the control plane has heard from a live cell's sidecar. */
enum liveness {
    LIVENESS_STARTING, /* the cell has never been ready */
    LIVENESS_SILENT,
    LIVENESS_ANSWERING, /* or it has not been silent for long */
};

struct provider_events {
    /* The cell exists and cannot run yet. The id is an identifier that is never used again. */
    void (*created)(void *owner, const char *cell_id, const char *provider_cell_id);
    /* After start or observe: its boundary was read back and is as it should be. */
    void (*verified)(void *owner, const char *cell_id);
    /* It cannot be made, has died or cannot be trusted. reason is a code in lower_snake_case. */
    void (*faulted)(void *owner, const char *cell_id, const char *reason, const char *detail);
    /* It is proven gone, and no create of ours can still make it run. */
    void (*stopped)(void *owner, const struct stop_order *order, const char *evidence);
    /* From list: the provider has something of this installation's under that cell id. */
    void (*found)(void *owner, const char *cell_id);

    /* The rest are only for a provider that runs_on_nodes. The node's name is an identifier. */
    void (*placed)(void *owner, const char *cell_id, const char *node);
    /* Its cluster has been seen to be free to evict it, or set_evictable has taken effect. */
    void (*evictable)(void *owner, const char *cell_id, bool is_evictable);
    enum liveness (*liveness)(void *owner, const char *cell_id);
};

enum verdict {
    VERDICT_NO,
    VERDICT_UNKNOWN, /* it cannot be told just now; the asker is refused and may try again */
    VERDICT_YES,
};

/* Answered exactly once, and at the latest when the provider is closed. */
struct question {
    void (*answer)(struct question *question, enum verdict verdict);
    bool is_urgent; /* it is about a leased cell, so it goes first if questions must wait */
};

/* How the gateway knows a cell. All of it is borrowed, until the loop next runs. */
struct cell_location {
    char addresses[2][INET6_ADDRSTRLEN]; /* of a pod; the second may be empty */

    const char *folder; /* of a local cell */
    int init_pid;
    int init_pidfd;
};

struct provider_ops {
    /*
     * Whether cells of that pool can be made. Asked at start and before a reload is accepted. It
     * alone may take long: a reload asks on a thread of its own, so it must leave the loop alone.
     */
    result (*check_pool)(struct provider *provider, const struct config *config,
                         const struct pool_config *pool, struct problem *problem);
    /* A new object that says, in words, how each limit is kept. See LIMIT_NOT_KEPT. */
    json_t *(*describe_limits)(struct provider *provider, const struct cell_spec *spec);

    /*
     * A new object that describes the cell in full, as create will make it and as every read-back
     * will expect it. It does no I/O. NULL for a provider whose read-back needs only the spec.
     */
    json_t *(*manifest)(struct provider *provider, const char *cell_id,
                        const struct cell_spec *spec);
    /*
     * A provider that names each cell by this text and the cell's id spares it a commit, since the
     * name is then recorded with the cell. NULL if only `created` tells the name.
     */
    const char *id_prefix;
    /* Called at most once for a cell. The provider takes its own references to what it keeps. */
    void (*create)(struct provider *provider, const char *cell_id, const struct cell_plan *plan);
    /* Its identity is recorded: verify it, let it run, and watch it from now on. */
    void (*start)(struct provider *provider, const char *cell_id);
    /* After a restart, for a ready or leased cell: verify it and watch it again. */
    void (*observe)(struct provider *provider, const char *cell_id, const char *provider_cell_id,
                    const struct cell_plan *plan);

    /* Whether the bearer of the token is this cell's sidecar. Asked for each link. It may wait,
     * but only a few questions about one cell may do so at once. */
    void (*admit)(struct provider *provider, const char *cell_id, const struct secret *token,
                  struct question *question);
    /* Whether the boundary still holds. Asked before each command; a no also sends faulted. */
    void (*verify)(struct provider *provider, const char *cell_id, struct question *question);
    /*
     * Where a live cell is, once its boundary has been read back and its network is set up. It is
     * asked only of a cell that has egress, after each event and each admission, until it says yes.
     */
    bool (*locate)(struct provider *provider, const char *cell_id, struct cell_location *location);

    /*
     * End the cell and prove it. Repeated with backoff until stopped arrives. It may come at any
     * point, also for a cell that this process has never heard of, whose create may or may not
     * have been sent. If the cell had already died, send faulted first, to give the cause.
     */
    void (*stop)(struct provider *provider, const struct stop_order *order, struct cell_spec *spec);
    /*
     * No proof is owed any more: it is committed, or written off, or the store never knew the
     * cell. End whatever still runs under that id, and once it is gone remove every trace.
     */
    void (*discard)(struct provider *provider, const char *cell_id);
    /* Sends found for each of this installation's cells, and never for another's. */
    void (*list)(struct provider *provider);

    /* Its cells are on other machines. Only such a provider has the next two operations. */
    bool runs_on_nodes;
    /* Whether its cluster may end the cell to free its node. A new cell starts with false. */
    void (*set_evictable)(struct provider *provider, const char *cell_id, bool is_evictable);
    /* In place of discard, for a cell that is written off: remove every trace without waiting. */
    void (*abandon)(struct provider *provider, const char *cell_id);

    /* Whether a discard is still under way. A shutdown that stops all cells waits for it. */
    bool (*is_busy)(struct provider *provider);
    /* Frees the provider and leaves its cells as they are. */
    void (*close)(struct provider *provider);
};

/* The first member of each provider's own struct. */
struct provider {
    const struct provider_ops *ops;
};

/* Its strings and events outlive the provider. The configuration is borrowed for the call. */
struct provider_context {
    struct event_base *base;
    const struct config *config;
    const char *installation_id; /* a UUID, fixed for the life of the state folder */
    const char *link_ca;         /* PEM, fixed likewise */
    int local_link_folder;       /* a descriptor of the folder that holds the local link's socket */
    bool is_standalone; /* it is `serve`, and does not end with a command that started it */
    const struct image_store *images; /* outlives the provider */
    bool skips_trials; /* check_pool need not start a cell, since no claim will take a pool's own */
    const struct provider_events *events;
    void *owner;
};
