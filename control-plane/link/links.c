#include "control-plane/link/links.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "control-plane/link/acceptor.h"
#include "control-plane/link/canary.h"
#include "control-plane/link/notices.h"
#include "control-plane/link/pending.h"
#include "control-plane/link/transport.h"
#include "control-plane/model/confinement.h"
#include "control-plane/pool/events.h"
#include "shared/protocol/version.h"
#include "shared/util/file.h"
#include "shared/util/formats.h"
#include "shared/util/index.h"
#include "shared/util/log.h"
#include "shared/util/timer.h"

/* A peer has this long to prove which cell it is. */
#define ADMISSION_TIME SECONDS(20)

/* While the provider takes longer than this over any token, the links count as behind. */
#define VERDICT_TIME SECONDS(1)

/* Pings go out together at this interval, since waking up costs more than sending one. */
#define PING_BEAT SECONDS(1)

enum link_state {
    LINK_UNIDENTIFIED,
    LINK_ASKING,
    LINK_ADMITTED,
    LINK_ENROLLED,
    LINK_BOUND
};

/* An admission lives until the provider answers, which may be after its link has gone. */
struct admission {
    struct question question;
    struct link *link;
    struct fleet *fleet;
    struct timer *overdue;
};

struct link {
    char cell_id[UUID_SIZE];
    struct pending_peer peer; /* until it is admitted, or the provider is at work on its token */
    TAILQ_ENTRY(link) entry;  /* from then on */
    bool is_pending;
    struct links *links;
    enum link_state state;
    struct transport *transport;
    struct admission *admission;
    struct timer *timer; /* for admission, and then for pings */
    int64_t version;     /* of the protocol, as its hello gave it */
    bool is_remote;      /* it comes over a network, which can lose its far end and not say so */
    bool owes_pong;
    bool knows_ttl; /* its last enrolment came after the cell was ready */
};

struct links {
    struct links_context context;
    struct acceptor *acceptors[PROVIDER_KIND_COUNT];
    size_t acceptor_count;
    struct canary *canary;
    struct pending pending;
    TAILQ_HEAD(, link) known; /* those that are no longer pending */
    struct index by_cell;
};

static void link_close(struct link *link)
{
    struct links *links = link->links;

    if (link->is_pending)
        pending_remove(&links->pending, &link->peer);
    else
        TAILQ_REMOVE(&links->known, link, entry);
    if (link->state >= LINK_ADMITTED) {
        index_remove(&links->by_cell, link);
        fleet_link_changed(links->context.fleet, link->cell_id, false);
    }
    if (link->admission != NULL)
        link->admission->link = NULL;
    transport_drop(&link->transport);
    timer_drop(&link->timer);
    free(link);
}

static void link_send(struct link *link, json_t *notice)
{
    wire_notify(transport_wire(link->transport), notice);
    json_decref(notice);
}

static void schedule_ping(struct link *link)
{
    const struct config *config = fleet_config(link->links->context.fleet);
    int64_t now = clock_boot();
    int64_t due = now + SECONDS(config->health_interval_seconds);
    int64_t nearest_beat = (due + PING_BEAT / 2) / PING_BEAT * PING_BEAT;

    timer_set(link->timer, nearest_beat - now);
}

static void ping(struct link *link)
{
    link->owes_pong = true;
    link_send(link, json_pack("{ss}", "type", "ping"));
    schedule_ping(link);
    if (link->is_remote)
        fleet_link_pinged(link->links->context.fleet, link->cell_id);
}

static void on_heard(void *context)
{
    struct link *link = context;

    if (link->is_remote && link->state >= LINK_ADMITTED)
        fleet_link_heard(link->links->context.fleet, link->cell_id);
}

static void on_timer(void *context)
{
    struct link *link = context;

    if (link->state < LINK_ADMITTED) {
        link_close(link);
    } else if (link->owes_pong) {
        LOG(LOG_WARN, "link_silent", log_text("cell_id", link->cell_id));
        link_close(link);
    } else {
        ping(link);
    }
}

static void leave_pending(struct link *link)
{
    if (!link->is_pending)
        return;
    link->is_pending = false;
    pending_remove(&link->links->pending, &link->peer);
    TAILQ_INSERT_TAIL(&link->links->known, link, entry);
}

/* A sidecar that dials again has given its old connection up, whether or not we have noticed. */
static void admit(struct link *link)
{
    struct links *links = link->links;
    struct link *older = index_find(&links->by_cell, link->cell_id);

    if (older != NULL)
        link_close(older);
    leave_pending(link);
    index_add(&links->by_cell, link);
    link->state = LINK_ADMITTED;
    schedule_ping(link);
    fleet_link_changed(links->context.fleet, link->cell_id, false);
    on_heard(link);
}

/* The peer must have proved that it is this cell's sidecar, or anyone could end a cell this way. */
static void end_for_mismatch(const struct link *link)
{
    SCOPED(text_drop)
    char *detail = protocol_describe_mismatch("sidecar", link->version, "control plane");

    fleet_link_fault(link->links->context.fleet, link->cell_id, REASON_PROTOCOL_MISMATCH, detail);
}

static void on_verdict_overdue(void *context)
{
    struct admission *admission = context;

    fleet_links_behind(admission->fleet);
    timer_set(admission->overdue, VERDICT_TIME);
}

static void on_verdict(struct question *question, enum verdict verdict)
{
    struct admission *admission = (struct admission *)question;
    struct link *link = admission->link;

    if (verdict == VERDICT_UNKNOWN)
        fleet_links_behind(admission->fleet);
    timer_drop(&admission->overdue);
    free(admission);
    if (link == NULL)
        return;
    link->admission = NULL;
    if (verdict == VERDICT_YES && link->version == PROTOCOL_VERSION) {
        admit(link);
        return;
    }
    if (verdict == VERDICT_YES)
        end_for_mismatch(link);
    else
        LOG(verdict == VERDICT_NO ? LOG_WARN : LOG_DEBUG, "link_refused",
            log_text("cell_id", link->cell_id));
    timer_set(link->timer, 0); /* we may be inside its transport, which cannot be dropped there */
}

static RESULT take_hello(struct link *link, json_t *notice)
{
    const struct links_context *context = &link->links->context;
    SCOPED(secret_drop) struct secret *token = secret_from_json(json_object_get(notice, "token"));

    if (token == NULL || !uuid_parse(json_get_text(notice, "cell_id"), link->cell_id))
        return fail(ERR_PROTOCOL, "a hello lacks its cell id or token");
    link->version = protocol_version_in(notice);
    link->state = LINK_ASKING;
    link->admission = allocate(sizeof(*link->admission));
    *link->admission = (struct admission){
        .question.answer = on_verdict,
        .link = link,
        .fleet = context->fleet,
        .overdue = timer_new(context->base, on_verdict_overdue, link->admission),
    };
    timer_set(link->admission->overdue, VERDICT_TIME);
    fleet_admit(context->fleet, link->cell_id, token, &link->admission->question);
    /*
     * A provider works on only a few tokens for each live cell, which bounds such peers. If they
     * kept their places, the ready cells of a large pool would keep its leases out after a restart.
     */
    if (link->admission != NULL)
        leave_pending(link);
    return OK;
}

static RESULT take_ended(struct link *link, json_t *notice)
{
    static const char *const reasons[] = {
        REASON_LEASE_EXPIRED,      REASON_READY_TTL_EXPIRED, "attestation_refused",
        "enrolment_refused",       "launcher_lost",          "launcher_protocol_error",
        "resident_exited",         "start_timeout",          REASON_PROTOCOL_MISMATCH,
        REASON_NETWORK_UNCONFINED,
    };
    const char *reason = "sidecar_lost";

    for (size_t i = 0; i < COUNT(reasons); i++) {
        if (text_equal(json_get_text(notice, "reason"), reasons[i]))
            reason = reasons[i];
    }
    fleet_link_fault(link->links->context.fleet, link->cell_id, reason,
                     json_get_text(notice, "detail"));
    return OK;
}

static RESULT take_activated(struct link *link, json_t *notice)
{
    const char *digest = json_get_text(notice, "digest");

    if (digest == NULL || !is_digest(digest))
        return fail(ERR_PROTOCOL, "an activation's digest is malformed");
    fleet_link_activated(link->links->context.fleet, link->cell_id, digest);
    return OK;
}

/*
 * Any bytes count as an answer, so we add none to unsent output. A sidecar that pings and does not
 * read then piles nothing up.
 */
static void answer_ping(struct link *link)
{
    if (wire_output(transport_wire(link->transport)).size == 0)
        link_send(link, json_pack("{ss}", "type", "pong"));
}

static result on_notice(void *context, json_t *notice)
{
    struct link *link = context;
    const char *type = json_get_text(notice, "type");

    if (link->state == LINK_UNIDENTIFIED && text_equal(type, "hello"))
        return take_hello(link, notice);
    if (link->state < LINK_ADMITTED)
        return fail(ERR_PROTOCOL, "a notice came before admission");
    if (text_equal(type, "ended"))
        return take_ended(link, notice);
    if (text_equal(type, "activated") && link->state == LINK_BOUND)
        return take_activated(link, notice);
    if (text_equal(type, "pong"))
        link->owes_pong = false;
    else if (text_equal(type, "ping"))
        answer_ping(link);
    else if (text_equal(type, "ready") && link->state >= LINK_ENROLLED)
        fleet_link_changed(link->links->context.fleet, link->cell_id, true);
    else
        return fail(ERR_PROTOCOL, "a notice is unknown or out of turn");
    return OK;
}

static void on_closed(void *context, result why)
{
    struct link *link = context;

    LOG(why.code == ERR_PROTOCOL ? LOG_WARN : LOG_DEBUG, "link_closed",
        log_text("cell_id", link->cell_id), log_error(why));
    link_close(link);
}

static bool may_read(void *context)
{
    struct link *link = context;

    return !link->is_pending || pending_take_turn(&link->links->pending, &link->peer);
}

static void on_accepted(void *context, int fd, const struct sockaddr *peer)
{
    static const struct transport_events events = {
        .may_read = may_read, .heard = on_heard, .notice = on_notice, .closed = on_closed};
    struct links *links = context;
    struct event_base *base = links->context.base;

    /* Most of a flood is dropped on arrival, so that is decided before any TLS state is made. */
    struct link *link = allocate(sizeof(*link));
    link->links = links;
    link->is_pending = true;
    pending_add(&links->pending, &link->peer, link, fd, peer);
    struct link *surplus = pending_surplus(&links->pending, &link->peer);
    const bool is_kept = surplus != link;
    if (surplus != NULL) {
        fleet_links_behind(links->context.fleet);
        link_close(surplus);
    }
    if (!is_kept) {
        fd_drop(&fd);
        return;
    }
    link->is_remote = peer->sa_family != AF_UNIX;
    if (link->is_remote)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    link->transport =
        transport_accept(base, links->context.certificate->tls, file_set_aside(fd), &events, link);
    link->timer = timer_new(base, on_timer, link);
    timer_set(link->timer, ADMISSION_TIME);
}

struct links *links_new(const struct links_context *context)
{
    struct links *links = allocate(sizeof(*links));

    links->context = *context;
    pending_init(&links->pending, context->base);
    TAILQ_INIT(&links->known);
    return links;
}

void links_listen(struct links *links, int fd)
{
    REQUIRE(links->acceptor_count < COUNT(links->acceptors));
    links->acceptors[links->acceptor_count++] =
        acceptor_new(links->context.base, fd, on_accepted, links);
}

static void on_canary_checked(void *context)
{
    struct links *links = context;
    const struct link *link = NULL;

    TAILQ_FOREACH (link, &links->known, entry) {
        if (link->state == LINK_ADMITTED)
            fleet_sync_cell(links->context.fleet, link->cell_id);
    }
}

result links_open_canary(struct links *links, int fd)
{
    return canary_open(links->context.base, fd, on_canary_checked, links, &links->canary);
}

void links_drop(struct links **dropped)
{
    struct links *links = *dropped;

    if (links == NULL)
        return;
    struct link *next = NULL;
    for (struct link *link = TAILQ_FIRST(&links->known); link != NULL; link = next) {
        next = TAILQ_NEXT(link, entry);
        link_close(link);
    }
    while (pending_any(&links->pending) != NULL)
        link_close(pending_any(&links->pending));
    pending_drop(&links->pending);
    for (size_t i = 0; i < links->acceptor_count; i++)
        acceptor_drop(&links->acceptors[i]);
    canary_drop(&links->canary); /* a sidecar must never find the link up and the canary down */
    free(links);
    *dropped = NULL;
}

/* A sidecar tries the canary once it is enrolled, which shows nothing unless the canary is up. */
static bool may_enrol(struct links *links, const struct cell *cell, const struct cell_spec *spec)
{
    if (cell->phase != PHASE_PROVISIONING || !confinement_is_checked(spec))
        return true;
    SCOPED(text_drop) char *address = confinement_canary_address(spec->pod.link_address);
    struct problem problem;

    const enum canary_state state = canary_ask(links->canary, address, &problem);
    if (state == CANARY_DOWN)
        fleet_link_fault(links->context.fleet, cell->identity.cell_id, REASON_CANARY_UNREACHABLE,
                         problem.text);
    return state == CANARY_UP;
}

void links_sync(struct links *links, const struct cell *cell, struct cell_spec *spec)
{
    struct link *link = index_find(&links->by_cell, cell->identity.cell_id);
    struct fleet *fleet = links->context.fleet;

    if (link == NULL)
        return;
    if (!cell_is_live(cell)) {
        link_send(link, json_pack("{ss}", "type", "stop"));
        link_close(link);
        return;
    }
    if (link->state == LINK_ADMITTED && !may_enrol(links, cell, spec))
        return;
    /* A ready cell is enrolled again, since its first idle time included the provision timeout. */
    if (link->state == LINK_ADMITTED || (cell->phase == PHASE_READY && !link->knows_ttl)) {
        link->state = LINK_ENROLLED;
        link->knows_ttl = cell->phase != PHASE_PROVISIONING;
        link_send(link, notice_enrol(fleet, cell, spec));
    }
    if (link->state == LINK_ENROLLED && cell->phase == PHASE_LEASED) {
        link->state = LINK_BOUND;
        link_send(link, notice_lease(fleet, cell));
        links->context.bound(links->context.owner, link->cell_id);
    }
}

void links_ping(struct links *links, const char *cell_id)
{
    struct link *link = index_find(&links->by_cell, cell_id);

    if (link != NULL && !link->owes_pong)
        ping(link);
}

struct wire *links_wire(struct links *links, const char *cell_id)
{
    struct link *link = index_find(&links->by_cell, cell_id);
    return link != NULL && link->state == LINK_BOUND ? transport_wire(link->transport) : NULL;
}
