/*
 * Sets up what a cell with an image needs before bubblewrap runs: its files, its network and its
 * users. bwrap.c calls it in the child that becomes bubblewrap, so none of it holds up the loop.
 *
 * There are two user namespaces. The outer one may know our own uid, and no program of the cell
 * runs in it. The cell's own lies within it, and has only the cell's range of ids, so root there
 * can become neither the host's root nor the user who owns the keys. The kernel charges all of the
 * cell's users to that namespace's owner, which makes a limit on processes or inotify one for the
 * whole cell. An ordinary user's outer namespace lies within the store's, whose ids newuidmap has
 * mapped once for all cells.
 */
#pragma once

#include "control-plane/providers/local/outer.h"
#include "control-plane/providers/local/upper.h"

/* Under root, each cell has one of these ranges. They lie below the store's own. */
#define CELL_RANGES_START 0x72000000U
#define CELL_RANGE_COUNT ((ROOT_FIRST_ID - CELL_RANGES_START) / ID_COUNT)

struct image_cell {
    const struct cell_spec *spec;
    const struct layout *layout;
    const struct outer_rights *rights;
    const struct id_range *ids;
    struct image_layers layers;
    struct upper upper;
    const char *upper_parent; /* the folder on whose file system the upper layer lies */
    uid_t owner;              /* under root, the user who owns the namespaces; otherwise 0 */
    /* Where bubblewrap expects the cell's namespace. For an ordinary user, the store's is there. */
    int namespace_fd;
    int arguments_fd; /* a file from which bubblewrap reads more arguments */
};

/* The process must have memory of its own, and the cell's folder as its working folder. */
RESULT image_cell_enter(const struct image_cell *cell);
