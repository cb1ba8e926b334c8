/* A one-shot timer on libevent, and the pause between retries. */
#pragma once

#include <event2/event.h>

#include "shared/clock.h"

struct alarm {
    struct event *event;
    void (*ring)(void *owner);
    void *owner;
};

/* The alarm must not move afterwards. ring may drop it. */
void alarm_init(struct alarm *alarm, struct event_base *base, void (*ring)(void *owner),
                void *owner);
void alarm_drop(struct alarm *alarm);

/* Replaces any earlier setting. Even with no delay, it rings only from the loop. */
void alarm_set(struct alarm *alarm, int64_t delay);
void alarm_clear(struct alarm *alarm);

/* Doubles with each failure up to a few seconds, less a random part so that retries spread out. */
int64_t retry_delay(unsigned failures);
