/*
 * Makes a user namespace whose ids are one run of our own namespace's ids. It is for the child that
 * becomes bubblewrap, which has one thread and every capability in its own namespace.
 */
#pragma once

#include <sys/types.h>

#include "shared/util/result.h"

struct id_pair {
    uid_t user;
    gid_t group;
};

struct id_mapping {
    struct id_pair inside; /* the first ids, as the new namespace knows them */
    struct id_pair outside;
    unsigned count;
    bool has_one_more; /* the id that follows the run, which is a run of its own further out */
};

/* Our effective user owns the new namespace, and the kernel charges its quotas to that user. */
RESULT user_namespace_make(const struct id_mapping *mapping, int *namespace_fd);

/* From now on in this namespace, a change of user leaves our capabilities as they are. */
RESULT user_namespace_keep_capabilities(void);

RESULT user_namespace_become(struct id_pair ids);
