/* A one-shot timer on the event loop, in milliseconds. */
#pragma once

#include <event2/event.h>

#include "shared/clock.h"

struct alarm;

/* The handler may drop the alarm. */
struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context);
void alarm_drop(struct alarm **alarm);

/* Replaces any earlier setting. With a delay of 0 it rings after the loop has next polled. */
void alarm_set(struct alarm *alarm, int64_t delay);
void alarm_cancel(struct alarm *alarm);
