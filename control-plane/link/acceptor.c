#include "control-plane/link/acceptor.h"

#include <stdlib.h>

#include <event2/listener.h>

#include "shared/util/log.h"
#include "shared/util/timer.h"

/*
 * libevent accepts until nobody is waiting, which in a flood is never, so we pause after this many.
 * It is a whole listen backlog. There a sidecar waits behind every source's connections, and a
 * canary whose backlog is full drops packets just as a policy does.
 */
#define ACCEPTS_PER_TURN SOMAXCONN
#define PAUSE_AFTER_FAILURE 100

struct acceptor {
    struct evconnlistener *listener;
    struct timer *pause;
    size_t count;
    acceptor_handler *accepted;
    void *owner;
};

static void pause_for(struct acceptor *acceptor, int64_t duration)
{
    evconnlistener_disable(acceptor->listener);
    timer_set(acceptor->pause, duration);
}

static void resume(void *context)
{
    const struct acceptor *acceptor = context;

    evconnlistener_enable(acceptor->listener);
}

static void on_accepted(UNUSED struct evconnlistener *listener, evutil_socket_t fd,
                        struct sockaddr *peer, UNUSED int peer_size, void *context)
{
    struct acceptor *acceptor = context;

    if (++acceptor->count % ACCEPTS_PER_TURN == 0)
        pause_for(acceptor, 0);
    acceptor->accepted(acceptor->owner, fd, peer);
}

/* Out of descriptors, a listener would stay readable and spin. */
static void on_failed(UNUSED struct evconnlistener *listener, void *acceptor)
{
    LOG(LOG_ERROR, "link_accept_failed", log_error(fail_system("cannot accept")));
    pause_for(acceptor, PAUSE_AFTER_FAILURE);
}

struct acceptor *acceptor_new(struct event_base *base, int fd, acceptor_handler *accepted,
                              void *owner)
{
    struct acceptor *acceptor = allocate(sizeof(*acceptor));

    *acceptor = (struct acceptor){
        .listener = evconnlistener_new(base, on_accepted, acceptor,
                                       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd),
        .pause = timer_new(base, resume, acceptor),
        .accepted = accepted,
        .owner = owner,
    };
    REQUIRE(acceptor->listener != NULL);
    evconnlistener_set_error_cb(acceptor->listener, on_failed);
    return acceptor;
}

void acceptor_drop(struct acceptor **dropped)
{
    if (*dropped == NULL)
        return;
    evconnlistener_free((*dropped)->listener);
    timer_drop(&(*dropped)->pause);
    free(*dropped);
    *dropped = NULL;
}
