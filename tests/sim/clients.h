/* Callers who claim, retry, wait and leave, and the promise that they are served in order. */
#pragma once

#include "tests/sim/fences.h"

/* Sends the request of a fence, as it was (variant 0) or altered. */
void clients_send(struct asked *asked, int variant, int64_t wait_ms);
bool clients_are_waiting(void);

/* The process is gone, and with it every connection. */
void clients_hang_up(void);

void step_claim(void);
void step_retry(void);
void step_leave(void);
