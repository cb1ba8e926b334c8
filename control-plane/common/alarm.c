#include "control-plane/common/alarm.h"

#include <stdlib.h>

struct alarm {
    struct event *event;
    void (*ring)(void *context);
    void *context;
};

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    struct alarm *alarm = context;
    (void)fd;
    (void)what;

    alarm->ring(alarm->context);
}

struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context)
{
    struct alarm *alarm = allocate(sizeof(*alarm));

    *alarm = (struct alarm){evtimer_new(base, on_timeout, alarm), ring, context};
    REQUIRE(alarm->event != NULL);
    return alarm;
}

void alarm_drop(struct alarm **alarm)
{
    if (*alarm != NULL)
        event_free((*alarm)->event);
    free(*alarm);
    *alarm = NULL;
}

void alarm_set(struct alarm *alarm, int64_t delay)
{
    const struct timeval timeout = {.tv_sec = delay / 1000, .tv_usec = delay % 1000 * 1000};
    evtimer_add(alarm->event, &timeout);
}

void alarm_cancel(struct alarm *alarm)
{
    evtimer_del(alarm->event);
}
