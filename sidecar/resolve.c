#include "sidecar/resolve.h"

#include <string.h>

#define CARES_NO_DEPRECATED /* what replaces ares_process is newer than Debian 12 */
#include <ares.h>

#include "shared/loop.h"

#define QUERY_TIMEOUT_MS 1000
/* A lookup is rare and no claim waits for one, so its sockets are tried this often, not watched. */
#define TICK_MS 10

static struct {
    ares_channel resolver; /* NULL unless a lookup is running */
    struct watch tick;
    resolve_handler *handler;
    struct address found; /* of size 0 if nothing was */
    bool done;
    size_t rotation;
} lookup;

static void on_answer(UNUSED void *owner, int status, UNUSED int timeouts,
                      struct ares_addrinfo *answer)
{
    if (status == ARES_SUCCESS && answer->nodes != NULL) {
        const struct ares_addrinfo_node *node = answer->nodes;
        for (size_t i = 0; i < lookup.rotation; i++)
            node = node->ai_next != NULL ? node->ai_next : answer->nodes;
        REQUIRE(node->ai_addrlen <= sizeof(lookup.found.ipv6));
        memcpy(&lookup.found.ipv6, node->ai_addr, node->ai_addrlen);
        lookup.found.size = node->ai_addrlen;
        lookup.rotation = node->ai_next != NULL ? lookup.rotation + 1 : 0;
    }
    if (answer != NULL)
        ares_freeaddrinfo(answer);
    lookup.done = true;
}

/* The resolver cannot be destroyed from within its own callback, so the handler is called here. */
static void advance(UNUSED void *owner)
{
    fd_set readable = {0};
    fd_set writable = {0};

    if (lookup.done) {
        resolve_cancel();
        lookup.handler(lookup.found.size > 0 ? &lookup.found : NULL);
        return;
    }
    ares_fds(lookup.resolver, &readable, &writable);
    ares_process(lookup.resolver, &readable, &writable);
    watch_until(&lookup.tick, clock_boot() + TICK_MS, advance, NULL);
}

/* Each lookup has a new resolver, which reads /etc/hosts and /etc/resolv.conf as they are now. */
static bool start_lookup(const char *text)
{
    struct ares_options settings = {.timeout = QUERY_TIMEOUT_MS};
    const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NUMERICSERV | ARES_AI_NOSORT,
                                              .ai_socktype = SOCK_STREAM};
    struct host_and_port parts;

    if (failed(address_split(text, &parts)) ||
        ares_init_options(&lookup.resolver, &settings, ARES_OPT_TIMEOUTMS) != ARES_SUCCESS)
        return false;
    SCOPED(text_drop) char *port = text_format("%u", parts.port);
    ares_getaddrinfo(lookup.resolver, parts.host, port, &hints, on_answer, NULL);
    return true;
}

void resolve_start(const char *text, resolve_handler *handler)
{
    resolve_cancel();
    lookup.handler = handler;
    lookup.done = false;
    if (!failed(address_parse(text, &lookup.found)) || !start_lookup(text))
        lookup.done = true;
    advance(NULL);
}

void resolve_cancel(void)
{
    watch_stop(&lookup.tick);
    if (lookup.resolver != NULL)
        ares_destroy(lookup.resolver);
    lookup.resolver = NULL;
}
