/*
 * The event loop of a single-threaded process. Watches and timers live inside their owners, and
 * all zero means stopped. A handler may start or stop any of them, and free any that is stopped.
 */
#pragma once

#include <poll.h>
#include <sys/queue.h>

#include "shared/clock.h"
#include "shared/result.h"

#define LOOP_WATCHES_MAX 1024

struct watch {
    void (*ready)(void *owner, int events); /* NULL while stopped */
    void *owner;
    size_t slot;
    int fd;
    int interest;
};

/*
 * interest is POLLIN, POLLOUT, both or 0; events may add POLLHUP and POLLERR. With no interest
 * the descriptor is not polled at all, so a paused one that has hung up does not spin the loop.
 * A descriptor must not be closed while it is watched.
 */
void watch_start(struct watch *watch, int fd, int interest, void (*ready)(void *owner, int events),
                 void *owner);
void watch_set(struct watch *watch, int interest);
void watch_stop(struct watch *watch);  /* does nothing if it is stopped */
void watch_close(struct watch *watch); /* the same, and closes the descriptor of one that is not */

struct timer {
    LIST_ENTRY(timer) entry;
    void (*fire)(void *owner); /* NULL while stopped */
    void *owner;
    int64_t deadline;
    bool due;
};

/* Fires once, when clock_boot has reached the deadline. Starting a running timer moves it. */
void timer_start(struct timer *timer, int64_t deadline, void (*fire)(void *owner), void *owner);
void timer_stop(struct timer *timer); /* does nothing if it is stopped */

/*
 * Runs until loop_stop, after which no further handler is called. Each turn calls before_sleep
 * (which may be NULL), waits, and then calls the due timers and the ready watches, each at most
 * once, so that no busy descriptor can starve another or a timer.
 */
RESULT loop_run(void (*before_sleep)(void *owner), void *owner);
void loop_stop(void);
