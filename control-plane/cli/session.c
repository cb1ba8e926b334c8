#include "control-plane/cli/session.h"

#include <stdlib.h>
#include <string.h>

#include "control-plane/cli/interrupt.h"
#include "control-plane/cli/pools.h"
#include "control-plane/common/formats.h"

#define RETRY_SECONDS 60
#define KEEPALIVE_SECONDS 30
#define SETTING_MAX 86400

/* Enough to ride out a restart, without making a mistyped URL look like a hang. */
#define FIRST_CONTACT_SECONDS 5

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return text_equal(value, "") ? NULL : value;
}

static RESULT read_seconds(const char *name, int64_t min, int64_t *seconds, struct problem *problem)
{
    const char *text = setting(name);

    if (text == NULL || text_to_number(text, min, SETTING_MAX, seconds))
        return OK;
    return complain(problem, ERR_INVALID, "%s must be a whole number from %d to %d", name, (int)min,
                    SETTING_MAX);
}

static RESULT set_url(struct session *session, const char *url, struct problem *problem)
{
    CURLU *parts = curl_url();
    char *host = NULL;

    /* Messages show the URL, so one that holds a password is refused. */
    bool is_good = (text_starts_with(url, "http://") || text_starts_with(url, "https://")) &&
                   strpbrk(url, "?#") == NULL &&
                   curl_url_set(parts, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK &&
                   curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    session->is_loopback = is_good && is_loopback_host(host);
    curl_free(host);
    curl_url_cleanup(parts);
    if (!is_good)
        return complain(problem, ERR_INVALID,
                        "AMPOULE_URL must be like http://127.0.0.1:3217, with no user or query");

    session->ca_file = getenv("AMPOULE_CA_FILE");
    session->url = text_clone(url);
    for (size_t end = strlen(url); session->url[end - 1] == '/'; end--)
        session->url[end - 1] = '\0';
    return OK;
}

static RESULT load_token(struct session *session, const char *path, struct problem *problem)
{
    if (path == NULL)
        return complain(
            problem, ERR_INVALID,
            "AMPOULE_URL is set, so AMPOULE_TOKEN_FILE must name a tenant's token file");
    /* The path is not shown: it may be the token itself, put there by mistake. */
    TRY(complain_about(problem, "AMPOULE_TOKEN_FILE", secret_load(path, &session->token)));
    if (!client_can_send(session->token))
        return complain(problem, ERR_INVALID, "AMPOULE_TOKEN_FILE: the file must hold one token");
    return OK;
}

static RESULT fetch_pools(struct session *session, struct problem *problem)
{
    SCOPED(client_drop) struct client client = client_of(session, session->cancel);

    if (setting("AMPOULE_RETRY_SECONDS") == NULL)
        client.retry_seconds = FIRST_CONTACT_SECONDS;
    return pools_fetch(&client, &session->pools, problem);
}

result session_open(struct session *session, const char *purpose, int64_t target, int64_t warm,
                    struct problem *problem)
{
    const char *url = setting("AMPOULE_URL");
    const char *token_path = setting("AMPOULE_TOKEN_FILE");

    *session = (struct session){
        .purpose = purpose,
        .retry_seconds = RETRY_SECONDS,
        /* The lifeline watches over an embedded control plane's cells, so Ctrl-Z need not end them.
         */
        .keepalive_seconds = url != NULL ? KEEPALIVE_SECONDS : SETTING_MAX,
        .cancel = interrupt_watch(),
    };
    TRY(read_seconds("AMPOULE_RETRY_SECONDS", 0, &session->retry_seconds, problem));
    TRY(read_seconds("AMPOULE_KEEPALIVE_SECONDS", 1, &session->keepalive_seconds, problem));
    if (url == NULL) {
        struct init_options options = {.listen = "127.0.0.1:0", .target = target, .warm = warm};
        TRY(embedded_start(&session->embedded, &options, problem));
        url = session->embedded.url;
        token_path = session->embedded.token_path;
    }
    uuid_generate(session->id);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return complain(problem, ERR_SYSTEM, "cannot set up libcurl");
    TRY(set_url(session, url, problem));
    TRY(load_token(session, token_path, problem));
    return fetch_pools(session, problem);
}

bool session_close(struct session *session)
{
    text_drop(&session->url);
    secret_drop(&session->token);
    json_drop(&session->pools);
    return embedded_stop(&session->embedded);
}
