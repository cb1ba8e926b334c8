/*
 * Runs a step of a cell's life on a thread of its own, so that the loop serves other cells
 * meanwhile. startup.c makes a cell's mounts in this way, and cell.c removes its files. Both wait
 * for the kernel and the disk, and a removal takes longer the more the cell has written.
 */
#pragma once

#include <sys/queue.h>

#include "shared/util/result.h"

struct chore;
struct event_base;

/* The chores of one kind. Only some of them run at once, and the others wait in order. */
struct chores {
    struct event_base *base;
    size_t counted; /* those that run, and are not slow yet */
    TAILQ_HEAD(, chore) waiting;
};

struct chore_steps {
    result (*work)(void *argument); /* runs on the thread */
    /* Runs on the loop, once *holder is NULL again. If no thread can start, that is at once. */
    void (*done)(void *argument, result outcome);
};

void chores_init(struct chores *chores, struct event_base *base);

/* Sets *holder, which must stay where it is until the chore is done or dropped. */
void chore_start(struct chore **holder, struct chores *chores, const struct chore_steps *steps,
                 void *argument);

/* Drops the chore if there is one and it has not begun, and tells whether it did. */
bool chore_cancel(struct chore **holder);

/*
 * For a provider that closes. It waits for work that runs, and does not call `done`. Work that does
 * not end can neither be stopped nor have its memory freed, so the process then ends as in a crash.
 */
void chore_drop(struct chore **holder);
