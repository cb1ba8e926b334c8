#include "control-plane/link/canary.h"

#include <stdio.h>
#include <stdlib.h>

#include "control-plane/link/acceptor.h"
#include "control-plane/providers/kubernetes/transfers.h"
#include "shared/util/timer.h"

#define CHECK_LASTS SECONDS(5)
#define DIAL_TIMEOUT 2000L
#define RETRY_PAUSE 200

/* A Service leads to a new control plane a moment later on one node than on another. */
#define PATIENCE SECONDS(5)

/* Our dial ends a packet before the listener hears of it. */
#define ACCEPT_DELAY 10

struct canary {
    struct acceptor *acceptor;
    struct transfers *transfers;
    struct timer *timer;
    void (*checked)(void *owner);
    void *owner;

    /* The latest check, which may be under way. */
    char *address;
    enum canary_state state;
    int64_t until; /* when it gives up, and then when its answer is too old */
    CURL *dial;
    CURLcode dialled;
    bool was_accepted;
};

static void hang_up(struct canary *canary)
{
    if (canary->dial == NULL)
        return;
    transfers_remove(canary->transfers, canary->dial);
    curl_easy_cleanup(canary->dial);
    canary->dial = NULL;
}

static void dial(struct canary *canary)
{
    SCOPED(text_drop) char *url = text_format("http://%s", canary->address);

    canary->dial = curl_easy_init();
    REQUIRE(canary->dial != NULL);
    curl_easy_setopt(canary->dial, CURLOPT_URL, url);
    curl_easy_setopt(canary->dial, CURLOPT_PROXY, "");
    curl_easy_setopt(canary->dial, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(canary->dial, CURLOPT_CONNECTTIMEOUT_MS, DIAL_TIMEOUT);
    curl_easy_setopt(canary->dial, CURLOPT_PRIVATE, canary);
    transfers_add(canary->transfers, canary->dial);
}

static void on_dialled(void *owner, CURLcode code)
{
    struct canary *canary = owner;

    canary->dialled = code;
    timer_set(canary->timer, code == CURLE_OK ? ACCEPT_DELAY : RETRY_PAUSE);
}

static void on_timer(void *owner)
{
    struct canary *canary = owner;
    const bool is_up = canary->dialled == CURLE_OK && canary->was_accepted;

    if (!is_up && timer_clock() < canary->until) {
        if (canary->dialled == CURLE_OK) {
            timer_set(canary->timer, ACCEPT_DELAY);
        } else {
            hang_up(canary);
            dial(canary);
        }
        return;
    }
    hang_up(canary);
    canary->state = is_up ? CANARY_UP : CANARY_DOWN;
    canary->until = timer_clock() + CHECK_LASTS;
    canary->checked(canary->owner);
}

static void begin_check(struct canary *canary, const char *address)
{
    text_drop(&canary->address);
    canary->address = text_clone(address);
    canary->state = CANARY_CHECKING;
    canary->until = timer_clock() + PATIENCE;
    canary->was_accepted = false;
    dial(canary);
}

enum canary_state canary_ask(struct canary *canary, const char *address, struct problem *problem)
{
    if (canary->state != CANARY_CHECKING &&
        (timer_clock() >= canary->until || !text_equal(address, canary->address)))
        begin_check(canary, address);
    if (canary->state == CANARY_DOWN)
        (void)snprintf(problem->text, sizeof(problem->text),
                       "the control plane cannot reach its own canary at %s (%s), so no pod can "
                       "show that its network is confined",
                       address,
                       canary->dialled == CURLE_OK ? "something else answers there"
                                                   : curl_easy_strerror(canary->dialled));
    return canary->state;
}

static void on_accepted(void *owner, int fd, UNUSED const struct sockaddr *peer)
{
    struct canary *canary = owner;

    fd_drop(&fd);
    canary->was_accepted = true;
}

result canary_open(struct event_base *base, int fd, void (*checked)(void *owner), void *owner,
                   struct canary **opened)
{
    struct canary *canary = allocate(sizeof(*canary));

    *canary = (struct canary){
        .acceptor = acceptor_new(base, fd, on_accepted, canary),
        .timer = timer_new(base, on_timer, canary),
        .checked = checked,
        .owner = owner,
        .state = CANARY_DOWN,
    };
    *opened = canary;
    return transfers_open(base, on_dialled, &canary->transfers);
}

void canary_drop(struct canary **dropped)
{
    struct canary *canary = *dropped;

    if (canary == NULL)
        return;
    hang_up(canary);
    transfers_drop(&canary->transfers);
    acceptor_drop(&canary->acceptor);
    timer_drop(&canary->timer);
    text_drop(&canary->address);
    free(canary);
    *dropped = NULL;
}
