/*
 * What is known to be durable of each cell, and the promises about cells. The model has rules of
 * its own, and uses none of the lifecycle's.
 */
#pragma once

#include "control-plane/store/cells.h"

struct known_cell {
    char cell_id[UUID_SIZE];
    struct cell record;
    int64_t target; /* these two as they were when its intent was recorded */
    int64_t max_provisioning;
    bool worker_said_gone;
};

void model_reset(void);

/* In the order of creation, and NULL past the end or if there is none. */
struct known_cell *model_cell(size_t position);
struct known_cell *model_find(const char *cell_id);
size_t model_count(void);

bool record_is_live(const struct cell *record);
bool record_is_settled(const struct cell *record); /* proven gone, or written off */

/* The fleet has announced a change as durable. */
void model_note_change(const struct cell *cell);

/* Compares the store with the model, and learns what an unacknowledged commit added. */
RESULT model_audit(bool is_thorough);

void model_check_step(void);

/* After a turn that left the fleet with nothing to do. */
void model_check_idle(void);
