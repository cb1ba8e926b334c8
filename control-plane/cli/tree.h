/* Folders on this machine. */
#pragma once

#include "shared/result.h"

/* Makes the folder and any parents that are missing. */
RESULT tree_make(const char *path);

/* Removes the folder and all that is in it. Follows no symlink and enters no other mount. */
RESULT tree_remove(const char *path);
