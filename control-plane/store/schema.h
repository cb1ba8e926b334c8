#pragma once

#include <stddef.h>

/* Marks the file as ours: "Ampl". */
#define SCHEMA_APPLICATION_ID 0x416d706c

/* Takes its place in a backup, which must never be served as it is: "AmpB". */
#define SCHEMA_BACKUP_ID 0x416d7042

/* The condition of the index cells_holding, which a query must repeat in order to use it. */
#define HOLDING                      \
    "cells INDEXED BY cells_holding" \
    " WHERE pool IS NOT NULL AND provider_absent = 0 AND write_off IS NULL"

/* Entry N takes a database from version N to N + 1. A released entry is never changed. */
extern const char *const schema_migrations[];
extern const size_t schema_version;
