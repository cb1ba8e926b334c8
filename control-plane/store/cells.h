/* Cells, as the store keeps them. Each lookup fails with ERR_NOT_FOUND if there is none. */
#pragma once

#include "control-plane/providers/provider.h"
#include "control-plane/store/store.h"

#define KEY_ID_SIZE 17
#define REASON_SIZE 64
#define NOTE_SIZE 513

enum phase {
    PHASE_NONE,
    PHASE_PROVISIONING,
    PHASE_READY,
    PHASE_LEASED,
    PHASE_STOPPING,
    PHASE_DESTROYED,
    PHASE_QUARANTINED,
    PHASE_COUNT,
};

/* By value, with "" for none. Each list ends with NULL. */
extern const char *const phase_names[];
extern const char *const disposition_names[];

/* Wall-clock times, each 0 until it happens. */
struct timeline {
    int64_t created_at;
    int64_t ready_at;
    int64_t leased_at;
    int64_t stopping_at;
    int64_t ended_at;
    int64_t absent_at;
};

struct cell {
    int64_t seq; /* the order of creation */
    struct identity identity;
    char pool[NAME_SIZE];      /* empty for a worker's cell */
    char worker_id[UUID_SIZE]; /* empty for a pool's cell */
    char provider[NAME_SIZE];
    char key_id[KEY_ID_SIZE];

    enum phase phase;
    enum disposition disposition; /* how it was asked to end; the phase says how it did */
    char reason[REASON_SIZE];
    char detail[NOTE_SIZE];
    bool provider_absent;
    char evidence[NOTE_SIZE];
    char write_off[NOTE_SIZE];
    int64_t expires_at;     /* wall clock: when it goes stale if nobody claims it */
    int64_t deadline;       /* steady: when its present phase runs out; 0 once it has ended */
    int64_t changed_steady; /* when it was last written */
    struct timeline timeline;

    struct lease lease; /* until the claim, only its generation is set */
    char claim_id[UUID_SIZE];
    char claim_digest[SHA256_HEX_SIZE];
    char activation_digest[SHA256_HEX_SIZE]; /* as its sidecar reported it */
    char attestation_digest[SHA256_HEX_SIZE];
    int64_t lease_deadline; /* steady: the signed expiry */
    int64_t keepalive_seconds;
};

RESULT store_cell_insert(struct store *store, struct cell *cell);

/* Saves everything but the lease, which only store_cell_lease writes, and only once. */
RESULT store_cell_update(struct store *store, const struct cell *cell);
RESULT store_cell_lease(struct store *store, const struct cell *cell);

RESULT store_cell(struct store *store, const char *id, struct cell *cell);
RESULT store_cell_by_lease(struct store *store, const char *lease_id, struct cell *cell);
RESULT store_worker_cell_by_provider_id(struct store *store, const char *id, struct cell *cell);

/* The cell with the earliest deadline. */
RESULT store_cell_due_first(struct store *store, struct cell *cell);

/* Replaces the cell by the next ready one of its tenant and release. A seq of 0 is the start. */
RESULT store_cell_next_ready(struct store *store, struct cell *cell);

/* The same among the cells of its tenant, pool and phase that hold a slot. */
RESULT store_cell_next_in_pool(struct store *store, struct cell *cell);

/*
 * Visits each pool's cell that holds a slot, and each worker's that has not ended. The record is a
 * struct cell. The visitor may read from the store, but not write.
 */
RESULT store_cell_each_unsettled(struct store *store, store_visitor *visit, void *context);

/* Each of the first four narrows the search, unless it is empty. */
struct cell_search {
    char tenant[NAME_SIZE];
    char pool[NAME_SIZE];
    enum phase phase;
    bool is_unsettled; /* as store_cell_each_unsettled has it */
    int64_t before;    /* a seq */
    int64_t limit;
};

/* No index covers the cells that have ended, so one search reads at most this many of them. */
#define SEARCH_WINDOW 10000

/*
 * Visits the cells that match, newest first. It leaves `before` at where the next search goes on,
 * or at 0 if there is no more. It may stop short of the limit, and even find none, and not be done.
 */
RESULT store_cell_search(struct store *store, struct cell_search *search, store_visitor *visit,
                         void *context);

/* The cells of one tenant, pool and phase, among those that store_cell_each_unsettled visits. */
struct cell_group {
    char tenant[NAME_SIZE];
    char pool[NAME_SIZE];
    enum phase phase;
    int64_t count;
    int64_t oldest_stopping_at; /* or 0 */
};

RESULT store_cell_each_group(struct store *store, store_visitor *visit, void *context);

/* A pool's shape, by its digest. Reading makes a new reference. */
RESULT store_shape_save(struct store *store, const char *policy_digest, json_t *shape);
RESULT store_shape(struct store *store, const char *policy_digest, json_t **shape);
