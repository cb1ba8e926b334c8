/*
 * Prepares a program's own process. A program calls these as it starts, before it opens a file or
 * reads a secret.
 */
#pragma once

#include "shared/util/result.h"

/* Opens /dev/null as any of 0, 1 and 2 that is closed, so that nothing else gets their numbers. */
RESULT self_fill_standard_descriptors(void);

/* Forbids core dumps, and tracing or reading by a process of the same user. It checks both. */
RESULT self_hide_memory(void);

/*
 * A wire frees its buffers each time that they are empty. This keeps the allocator from giving that
 * memory back to the kernel each time too, which took a quarter of the sidecar's time in a
 * transfer.
 */
void self_keep_spare_memory(void);
