/* The checks that only look, or make a call that changes nothing. docs/audit.md describes each. */
#pragma once

#include "probe/check.h"
#include "probe/pool.h"

/* privileges.c */
void check_capabilities(struct check *check);
void check_no_new_privs(struct check *check);
void check_seccomp(struct check *check);
void check_uids(struct check *check);

/* namespaces.c */
void check_namespaces(struct check *check, const struct pool *pool);

/* boundary.c */
bool kernel_is_gvisor(void);
void check_descriptors(struct check *check);
void check_kernel(struct check *check, const struct pool *pool);
void check_channel(struct check *check);
