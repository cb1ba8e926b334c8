/*
 * Puts a cell's file system together in the outer namespace, from its layout, so that bubblewrap
 * takes all of it with one bind. bubblewrap reads the whole mount table again for each bind, and
 * forty of those cost more than the rest of its work together.
 *
 * It runs in the child that becomes bubblewrap. That may borrow our memory, so this allocates none.
 * The kernel locks the flags of these mounts when it copies them into the cell's user namespace.
 */
#pragma once

#include "control-plane/providers/local/layout.h"
#include "control-plane/providers/local/user_namespace.h"

/* False for what only bubblewrap can mount, because it belongs to a namespace that that makes. */
bool assembly_includes(const struct place *place);

/* Makes the tree of a cell with no image at OUTER_TREE. All that is made belongs to the owner. */
RESULT assembly_make(const struct layout *layout, struct id_pair owner);

/* Adds to an image's overlay the places that are not among the image's own files. */
RESULT assembly_add_to_image(int root, const struct layout *layout, bool is_root);
