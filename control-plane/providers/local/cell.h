/*
 * One local cell: its processes, how they are watched, and how the cell ends. provider.c and
 * startup.c call it, always on the event loop.
 *
 * A cell is ended by killing its PID 1. The kernel holds that exit back until every other process
 * of the namespace has gone, which makes it the proof of deletion. bubblewrap is left to reap PID 1
 * and exit, so that no zombie falls to the host's init, and so that a child which bubblewrap has
 * not yet named is never orphaned.
 *
 * No function here but local_cell_free frees a cell during the call. An ending runs from the loop.
 */
#pragma once

#include <sys/queue.h>

#include "control-plane/pool/provider.h"
#include "control-plane/providers/local/chore.h"
#include "control-plane/providers/local/lifecycle.h"
#include "control-plane/providers/local/programs.h"
#include "shared/util/index.h"

/* A cell id is never used twice, so neither is this prefix followed by one. */
#define PROVIDER_ID_PREFIX "local:"

/* The provider's cells, and what they have in common. */
struct local_cells {
    struct event_base *base;
    const struct provider_events *events;
    void *owner;
    struct host host;
    struct chores starts;
    struct chores removals;
    struct index index;
    LIST_HEAD(, local_cell) all;
};

enum role {
    ROLE_BWRAP, /* waits outside the namespaces, and reaps PID 1 */
    ROLE_INIT,  /* the cell's PID 1, which becomes the launcher */
    ROLE_SIDECAR,
    ROLE_WATCHER, /* runs only where the kernel does not keep every limit */
    ROLE_COUNT
};

/* What starting bubblewrap gives. */
struct started {
    struct process bwrap;
    int report;
    int output;
};

struct local_cell {
    char id[UUID_SIZE];
    LIST_ENTRY(local_cell) entry;
    struct local_cells *cells;
    struct cell_setup setup;
    enum local_state state;

    /* While a thread starts the cell or removes its files, that thread alone touches its folder. */
    struct chore *chore;
    struct started started; /* that thread's too, until the loop takes it over */

    struct process processes[ROLE_COUNT];
    enum role next_to_recover; /* ROLE_COUNT once no process's record is left to read */
    struct event *exits[ROLE_COUNT];
    struct event *reported; /* waits for bubblewrap to name PID 1 on `report` */
    int report;
    int launcher_output;
    int sidecar_output;

    /* These describe its ending. */
    enum local_state last_live_state;
    bool was_never_begun; /* its start was still waiting for a thread */
    enum role first_dead; /* of those that had died by themselves, the first in the order above */
    struct event *next_step; /* goes on with the ending, at once or after a wait */
    unsigned timeouts;       /* how many of those waits have run out */
    struct stop_order order; /* its cell id is empty unless a proof is owed */
};

/* A cell that has no folder and no process yet. */
struct local_cell *local_cell_new(struct local_cells *cells, const char *cell_id);

/* Finds the cell. An unknown one is rebuilt from its folder, which may not exist. */
struct local_cell *local_cell_recover(struct local_cells *cells, const char *cell_id);

/* Takes hold of the processes that an earlier control plane recorded. It may be tried again. */
RESULT local_cell_recover_processes(struct local_cell *cell);

/* Forgets the cell, and leaves its processes as they are. */
void local_cell_free(struct local_cell *cell);

/* From now on, the exit of that process ends the cell. It does nothing unless one is held. */
void local_cell_watch(struct local_cell *cell, enum role role);

/* Takes hold of the PID 1 that bubblewrap has named, if that process still runs. */
RESULT local_cell_hold_init(struct local_cell *cell, int64_t pid);

/* Ends the cell, and tells the control plane why at once. */
void local_cell_fail(struct local_cell *cell, const char *reason, result cause);

/* Ends a cell of which a process has died. The cause is reported once all of them have exited. */
void local_cell_notice_death(struct local_cell *cell);

/* Goes on with an ending that had to wait for the cell's start. */
void local_cell_resume_ending(struct local_cell *cell);

/* Ends the cell and removes it. If there is an order, `stopped` is sent once that is proven. */
void local_cell_stop(struct local_cell *cell, const struct stop_order *order);
