/*
 * A mount namespace around bubblewrap, for two things that it cannot do itself. As an unprivileged
 * user it cannot reach what lies under a private folder of root's, and before version 0.7 it
 * cannot cap a tmpfs. Both are mounted on the stage, where it finds them by their place's index.
 */
#pragma once

#include <sys/types.h>

#include "control-plane/providers/local/layout.h"

/* A folder that every host has, that every user can enter and that bubblewrap does not need. */
#define STAGE "/sys"

/* bubblewrap reads the whole mount table for each bind, so the stage holds only what it must. */
bool stage_holds(const struct layout *layout, const struct place *place);

/*
 * For a new child whose working folder is the cell's. user is who will run bubblewrap, or 0 if we
 * are not root, and then the child must have memory of its own. Allocates nothing.
 */
RESULT stage_enter(const struct layout *layout, uid_t user);
