/* The connection to the control plane: dialled again and again, for as long as the cell lives. */
#pragma once

#include "shared/json.h"

void link_prepare(void);
void link_dial(void);

/* The launcher is ready: says so now if enrolled, and after each later enrolment. */
void link_say_ready(void);
/* The same for the activation's digest, once there is one. */
void link_say_activated(void);
void link_say_ended(const char *reason, const char *detail);

void link_flush(void);
void link_drain(int64_t patience);

/* Whether so much waits to be sent that the launcher must not add to it. */
bool link_is_congested(void);
