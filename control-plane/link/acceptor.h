/*
 * Accepts connections for links.c and canary.c, in such a way that neither a flood nor a lack of
 * descriptors keeps the loop from its other work.
 */
#pragma once

#include <event2/event.h>
#include <sys/socket.h>

struct acceptor;

/* It takes over the connection's descriptor. */
typedef void acceptor_handler(void *owner, int fd, const struct sockaddr *peer);

/* Takes the listening socket. */
struct acceptor *acceptor_new(struct event_base *base, int fd, acceptor_handler *accepted,
                              void *owner);
void acceptor_drop(struct acceptor **dropped);
