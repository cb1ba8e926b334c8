#include "shared/loop.h"

#include <limits.h>

static struct {
    struct watch *watches[LOOP_WATCHES_MAX];
    struct pollfd polled[LOOP_WATCHES_MAX]; /* by the same slots */
    size_t slots_used;
    LIST_HEAD(, timer) timers;
    bool stopped;
} loop;

void watch_start(struct watch *watch, int fd, int interest, void (*ready)(void *owner, int events),
                 void *owner)
{
    size_t slot = 0;

    watch_stop(watch);
    while (slot < loop.slots_used && loop.watches[slot] != NULL)
        slot++;
    REQUIRE(slot < LOOP_WATCHES_MAX);
    if (slot == loop.slots_used)
        loop.slots_used++;
    *watch = (struct watch){.ready = ready, .owner = owner, .slot = slot, .fd = fd};
    loop.watches[slot] = watch;
    watch_set(watch, interest);
}

void watch_set(struct watch *watch, int interest)
{
    if (watch->ready == NULL)
        return;
    watch->interest = interest;
    loop.polled[watch->slot].fd = interest != 0 ? watch->fd : -1;
    loop.polled[watch->slot].events = (short)interest;
}

void watch_stop(struct watch *watch)
{
    if (watch->ready == NULL)
        return;
    /* This turn's events go too, so that the slot's next watch does not get them. */
    loop.polled[watch->slot] = (struct pollfd){.fd = -1};
    loop.watches[watch->slot] = NULL;
    watch->ready = NULL;
    while (loop.slots_used > 0 && loop.watches[loop.slots_used - 1] == NULL)
        loop.slots_used--;
}

void watch_close(struct watch *watch)
{
    if (watch->ready == NULL)
        return;
    watch_stop(watch);
    fd_drop(&watch->fd);
}

void timer_start(struct timer *timer, int64_t deadline, void (*fire)(void *owner), void *owner)
{
    timer_stop(timer);
    *timer = (struct timer){.fire = fire, .owner = owner, .deadline = deadline};
    LIST_INSERT_HEAD(&loop.timers, timer, entry);
}

void timer_stop(struct timer *timer)
{
    if (timer->fire != NULL)
        LIST_REMOVE(timer, entry);
    timer->fire = NULL;
}

static int time_to_sleep(void)
{
    int64_t deadline = NEVER;
    const struct timer *timer = NULL;

    LIST_FOREACH (timer, &loop.timers, entry)
        deadline = time_min(deadline, timer->deadline);
    int64_t now = clock_boot();
    return deadline <= now ? 0 : (int)time_min(deadline - now, INT_MAX);
}

static struct timer *earliest_due(void)
{
    struct timer *earliest = NULL;
    struct timer *timer = NULL;

    LIST_FOREACH (timer, &loop.timers, entry) {
        if (timer->due && (earliest == NULL || timer->deadline <= earliest->deadline))
            earliest = timer;
    }
    return earliest;
}

/* Timers are marked first, so one that a handler starts waits for the next turn. */
static void fire_timers(void)
{
    int64_t now = clock_boot();
    struct timer *timer = NULL;

    LIST_FOREACH (timer, &loop.timers, entry)
        timer->due = timer->deadline <= now;
    while (!loop.stopped && (timer = earliest_due()) != NULL) {
        void (*fire)(void *owner) = timer->fire;
        timer_stop(timer);
        fire(timer->owner);
    }
}

static void call_watches(void)
{
    for (size_t slot = 0; slot < loop.slots_used && !loop.stopped; slot++) {
        const struct watch *watch = loop.watches[slot];
        if (watch == NULL || watch->interest == 0)
            continue;
        int events = loop.polled[slot].revents & (watch->interest | POLLHUP | POLLERR | POLLNVAL);
        REQUIRE((events & POLLNVAL) == 0);
        if (events != 0)
            watch->ready(watch->owner, events);
    }
}

static RESULT take_turn(void)
{
    if (poll(loop.polled, loop.slots_used, time_to_sleep()) < 0)
        return errno == EINTR ? OK : fail_system("cannot poll");
    fire_timers();
    call_watches();
    return OK;
}

result loop_run(void (*before_sleep)(void *owner), void *owner)
{
    result outcome = OK;

    while (!loop.stopped && !failed(outcome)) {
        if (before_sleep != NULL)
            before_sleep(owner);
        if (!loop.stopped)
            outcome = take_turn();
    }
    loop.stopped = false;
    return outcome;
}

void loop_stop(void)
{
    loop.stopped = true;
}
