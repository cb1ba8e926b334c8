#include "launcher/listener.h"

#include <netinet/tcp.h>
#include <sys/stat.h>

#include "shared/address.h"
#include "shared/log.h"
#include "shared/loop.h"

/* A newcomer displaces the oldest, so peers that stall cannot keep the sidecar out. */
#define HANDSHAKES_MAX 8
#define REFUSALS_LOGGED_MAX 16
#define BACKLOG 64

struct candidate {
    struct tls *tls;
    struct watch watch;
};

static struct {
    struct watch watch;
    char *peer_certificate;
    struct candidate candidates[HANDSHAKES_MAX];
    size_t arrivals;
    size_t refusals;
    void (*connected)(struct tls *tls, int fd);
} listener;

static void dismiss(struct candidate *candidate)
{
    watch_stop(&candidate->watch);
    tls_drop(&candidate->tls);
}

static void log_refusal(const char *event, result why)
{
    if (listener.refusals++ < REFUSALS_LOGGED_MAX)
        LOG(LOG_WARN, event, log_error(why));
}

static void admit(struct candidate *sidecar)
{
    struct tls *tls = sidecar->tls;
    int fd = sidecar->watch.fd;

    sidecar->tls = NULL;
    for (size_t i = 0; i < HANDSHAKES_MAX; i++)
        dismiss(&listener.candidates[i]);
    watch_close(&listener.watch);
    text_drop(&listener.peer_certificate);
    tls_forget_key();
    listener.connected(tls, fd);
}

static void on_handshake(void *owner)
{
    struct candidate *candidate = owner;
    int wait_for = 0;
    result outcome = tls_handshake(candidate->tls, &wait_for);

    if (failed(outcome)) {
        log_refusal("peer_refused", outcome);
        dismiss(candidate);
    } else if (wait_for != 0) {
        candidate->watch.interest = wait_for;
    } else {
        admit(candidate);
    }
}

static void on_arrival(UNUSED void *owner)
{
    SCOPED(fd_drop) int fd = accept4(listener.watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return;
    result pinned = tls_pin_peer(listener.peer_certificate);
    if (failed(pinned)) {
        log_refusal("peer_certificate_unusable", pinned);
        return;
    }
    /* A Unix socket has no such delay, and refuses this. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct candidate *candidate = &listener.candidates[listener.arrivals++ % HANDSHAKES_MAX];
    dismiss(candidate);
    watch_start(&candidate->watch, fd, POLLIN, on_handshake, candidate);
    candidate->tls = tls_new(fd_take(&fd));
}

result listener_bind(const char *address, int *fd)
{
    struct address parsed;
    TRY(address_parse(address, &parsed));

    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    SCOPED(fd_drop) int bound = socket(parsed.any.sa_family, type, 0);
    if (bound < 0 || bind(bound, &parsed.any, parsed.size) != 0 || listen(bound, BACKLOG) != 0)
        return fail_system("cannot listen on --channel or --socket");
    *fd = fd_take(&bound);
    return OK;
}

result listener_start(const struct options *options, void (*connected)(struct tls *tls, int fd))
{
    SCOPED(text_drop) char *own_certificate = text_format("%s/certificate.pem", options->own_dir);
    int fd = -1;

    TRY(tls_make_identity(own_certificate));
    /* The sidecar may be another user, and it is the handshake that keeps others out. */
    mode_t mask = umask(0);
    result bound = listener_bind(options->channel, &fd);
    umask(mask);
    TRY(bound);
    listener.peer_certificate = text_format("%s/certificate.pem", options->peer_dir);
    listener.connected = connected;
    watch_start(&listener.watch, fd, POLLIN, on_arrival, NULL);
    return OK;
}
