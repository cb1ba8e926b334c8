/*
 * What is kept in memory about each pool's cell, for exactly as long as it holds a slot: its plan,
 * what its provider and its link have said, and what the provider has been asked. The store alone
 * knows its phase. Events mark a tracker, and reconcile.c works through the marked ones.
 */
#pragma once

#include <sys/queue.h>

#include "control-plane/pool/decide.h"
#include "control-plane/pool/provider.h"
#include "shared/util/index.h"

/* The last thing that the cell's provider was asked to do. */
enum asked {
    ASKED_NOTHING,
    ASKED_TO_CREATE,
    ASKED_TO_WATCH,
    ASKED_TO_STOP
};

/* Only contact.c writes this. Times are steady, and 0 for none. */
struct contact {
    int64_t heard_at;
    int64_t silent_since; /* it owes us a word from then on */
    int64_t wanted_at;    /* a claim has been waiting since then for it to be prepared */
    int64_t idle_since;
    enum {
        EVICTION_BARRED,
        EVICTION_ALLOWED,
        EVICTION_BEING_BARRED
    } eviction;
};

struct tracker {
    char cell_id[UUID_SIZE];
    struct provider *provider;
    struct cell_plan plan;
    struct facts facts;
    struct contact contact;
    char node[IDENTIFIER_SIZE]; /* empty unless its provider has placed it on one */
    bool is_node_stored;
    json_t *command_deadlines; /* for calls/watchdog.c, or NULL */

    enum asked asked;
    enum phase phase;        /* as of the last commit */
    bool has_failed_a_claim; /* it was made on demand, and its failure has been passed on */
    struct stop_order order;
    int64_t stops_sent;
    int64_t next_stop_at; /* steady */
    int64_t wake_at;      /* steady: look again then, even if no fact has come in */

    TAILQ_ENTRY(tracker) in_all, in_to_decide, in_to_act;
    bool is_to_decide, is_to_act;
};

struct trackers {
    struct index by_id;
    size_t count;
    TAILQ_HEAD(tracker_list, tracker) all;
    TAILQ_HEAD(, tracker) to_decide; /* these have news that no decision has seen */
    TAILQ_HEAD(, tracker) to_act;    /* these were decided, and wait for the commit */
    int64_t links_behind_at;         /* steady: when a sidecar may last have waited for us */
    int64_t wake_due;                /* steady: no tracker's wake_at is earlier */
};

void trackers_init(struct trackers *trackers);
void trackers_drop(struct trackers *trackers);

/* A new tracker is marked. */
struct tracker *trackers_add(struct trackers *trackers, const char *cell_id,
                             struct provider *provider, int64_t now);
void trackers_remove(struct trackers *trackers, struct tracker *tracker);

/* Takes the plan over. What its manifest has in common with the previous one is kept only once. */
void trackers_set_plan(struct tracker *tracker, struct cell_plan plan);

/* NULL if the cell holds no slot. */
struct tracker *trackers_find(const struct trackers *trackers, const char *cell_id);

/* Has the next turn decide on the cell. It does nothing for NULL. */
void trackers_mark(struct trackers *trackers, struct tracker *tracker);
void trackers_mark_all(struct trackers *trackers);

/* Sets the time from which trackers_mark_due marks the tracker. */
void trackers_wake_at(struct trackers *trackers, struct tracker *tracker, int64_t when);
void trackers_mark_due(struct trackers *trackers, int64_t now);

/* Each takes the tracker off that queue. A decided one goes on to the other. */
void trackers_decided(struct trackers *trackers, struct tracker *tracker);
void trackers_acted(struct trackers *trackers, struct tracker *tracker);
