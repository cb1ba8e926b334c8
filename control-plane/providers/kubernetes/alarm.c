#include "control-plane/providers/kubernetes/alarm.h"

#include <openssl/rand.h>

#define RETRY_FIRST INT64_C(100)
#define RETRY_DOUBLINGS_MAX 6

static void on_timeout(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct alarm *alarm = argument;
    alarm->ring(alarm->owner);
}

void alarm_init(struct alarm *alarm, struct event_base *base, void (*ring)(void *owner),
                void *owner)
{
    *alarm = (struct alarm){evtimer_new(base, on_timeout, alarm), ring, owner};
    REQUIRE(alarm->event != NULL);
}

void alarm_drop(struct alarm *alarm)
{
    if (alarm->event != NULL)
        event_free(alarm->event);
    alarm->event = NULL;
}

void alarm_set(struct alarm *alarm, int64_t delay)
{
    struct timeval time = {.tv_sec = delay / 1000, .tv_usec = delay % 1000 * 1000};
    REQUIRE(evtimer_add(alarm->event, &time) == 0);
}

void alarm_clear(struct alarm *alarm)
{
    evtimer_del(alarm->event);
}

int64_t retry_delay(unsigned failures)
{
    uint8_t chance = 0;
    REQUIRE(RAND_bytes(&chance, 1) == 1);
    int64_t delay = RETRY_FIRST << size_min(failures, RETRY_DOUBLINGS_MAX);
    return delay - delay * chance / UINT8_MAX / 2;
}
