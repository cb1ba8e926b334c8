/* Folders on this machine. */
#pragma once

#include "shared/result.h"

/* Makes the folder and any parents that are missing. */
RESULT tree_make(const char *path);

/* Removes the folder, if there is one, and all in it. Follows no symlink and enters no mount. */
RESULT tree_remove(const char *path);
