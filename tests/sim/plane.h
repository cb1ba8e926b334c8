/* The control plane's process: the real store and fleet, and what the server does around them. */
#pragma once

#include "control-plane/pool/fleet.h"
#include "tests/sim/world.h"

/* Both are NULL while the process is down. */
extern struct store *plane_store;
extern struct fleet *plane_fleet;

/* An answer on its way to a caller. Only believe gives the other members a meaning. */
struct answer {
    void (*believe)(const struct answer *answer);
    enum err code;
    void *subject;
    void *granted;
    int variant;
    bool is_late;
};

/* It is believed at once if the store is clean, else after the commit, or never if that fails. */
void plane_answer(struct answer answer);

/*
 * A place where the process may die. Once it has, this is always true and nothing that it does has
 * any effect, so the code under test can return and be freed.
 */
bool plane_dies(const char *event);

void plane_reset(void);
void plane_close(void);

/* Ends a step: buries a process that died in it. */
void plane_reap(void);

void step_start(void);
void step_turn(void); /* does nothing unless the fleet has asked for one */
void step_crash(void);
void step_orderly_restart(void);
void step_disk_trouble(void);
