/*
 * Reads and changes the files of a cell's image, once its overlay is mounted and before anything
 * runs in it. `root` is a descriptor of that overlay.
 *
 * An image is hostile, and we are outside it. So the kernel resolves every path here as if the
 * overlay were the root, and no link can lead out of it. bubblewrap and a mount by path have no
 * such guard, so they get only mount points that this module has made into plain folders.
 */
#pragma once

#include "control-plane/providers/local/layout.h"
#include "control-plane/providers/local/user_namespace.h"

/* Reads a regular file as a string that the caller frees. Gives NULL if it cannot be read. */
char *image_files_read(int root, const char *path);

/* Makes the mount points, /tmp, and the layout's own files in /etc. */
RESULT image_files_add_own(int root, const struct layout *layout);

/* Lets the user reach the folder and write in it. It is made if it is missing. */
RESULT image_files_lend(int root, const char *folder, struct id_pair user);

/* Shows a path of ours at the target, read-only. */
RESULT image_files_mount(int root, const char *source, const char *target);
