/*
 * Mounts the file system of a cell that has an image: the overlay of its layers, and /sys.
 * image_cell.c calls it in the cell's outer namespace, so none of this is visible on the host.
 * The layers are shared with other cells, and the kernel never writes to them.
 */
#pragma once

#include "control-plane/images/store.h"
#include "control-plane/providers/local/outer.h"
#include "control-plane/providers/local/user_namespace.h"

/* Where the upper layer's file system must be, and where the overlay goes. */
#define OVERLAY_DISK OUTER_DRAFT "/disk"
#define OVERLAY_ROOT OUTER_DRAFT OUTER_TREE

/*
 * `owner` is the cell's root, as our own namespace knows it. Files that we make from now on belong
 * to it. Unless `id_map` is -1, the layers' owners are mapped through that user namespace.
 */
RESULT overlay_mount(const struct image_layers *layers, struct id_pair owner, int id_map);

/* Call it after the pool's mounts, so that none of them can cover /sys. */
RESULT overlay_mount_sys(void);
