/* The tenant tokens that have been in force, by their digests. A restore refuses them for good. */
#pragma once

#include "control-plane/store/store.h"

/* Records the token, if it is new. */
RESULT store_token_note(struct store *store, const struct secret *token, bool *is_refused);
