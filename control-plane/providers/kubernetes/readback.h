/* Whether what the API server holds is what was asked for. Nothing here does I/O. */
#pragma once

#include "control-plane/providers/kubernetes/finding.h"
#include "shared/json.h"

/* expected is what pod_build gave. Unless may_run, the pod must still have its scheduling gate. */
struct finding readback_pod(json_t *expected, const char *uid, bool may_run, json_t *pod);

/* runtime_class is NULL if it does not exist. pod_created is the pod's creationTimestamp. */
struct finding readback_runtime_class(const json_t *shape, const char *pod_created,
                                      const json_t *runtime_class);

bool readback_is_gated(const json_t *pod);
