/*
 * Brings a local cell up, and checks it for as long as it lives. provider.c calls it on the event
 * loop.
 *
 * The launcher runs nothing without a sidecar. So the sidecar is started only after the control
 * plane has recorded the cell and its namespaces have been read back, and it is admitted only while
 * the whole boundary holds.
 */
#pragma once

#include "control-plane/providers/local/cell.h"

/* Begins to start bubblewrap, and sends `created`. If that fails, now or later, it sends `faulted`.
 */
void local_startup_create(struct local_cells *cells, const char *cell_id, struct cell_spec *spec);

/* Lets the cell have its sidecar. It sends `verified` or `faulted`, now or once PID 1 exists. */
void local_startup_start(struct local_cell *cell);

/* Tells whether the bearer of the token is the cell's sidecar, and may have its link. */
enum verdict local_startup_admit(struct local_cell *cell, const struct secret *token);

/* Reads the boundary back, and ends the cell if the boundary does not hold. */
enum verdict local_startup_verify(struct local_cell *cell);
