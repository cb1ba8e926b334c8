#include "cli/client/session.h"

#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/sha.h>

#include "cli/terminal/interrupt.h"
#include "control-plane/config/load.h"
#include "control-plane/config/tls.h"
#include "control-plane/server/state.h"
#include "shared/credential/digest.h"
#include "shared/credential/token.h"
#include "shared/util/formats.h"
#include "shared/util/members.h"

#define RETRY_SECONDS 60
#define KEEPALIVE_SECONDS 30
#define SETTING_MAX 86400

/* The first request is retried long enough for a restart, but a mistyped URL must not look hung. */
#define FIRST_CONTACT_SECONDS 5

/*
 * An operator's command does not retry, because the operator wants to know that a server is down.
 */
#define OPERATOR_RETRY_SECONDS 0

/* An empty variable is most often a script's mistake, so it never stands for the default. */
static RESULT refuse_empty(const char *name, struct problem *problem)
{
    if (!text_equal(getenv(name), ""))
        return OK;
    return complain(problem, ERR_INVALID, "%s is set but empty; give it a value, or unset it",
                    name);
}

static RESULT read_seconds(const char *name, int64_t min, int64_t *seconds, struct problem *problem)
{
    const char *text = getenv(name);

    TRY(refuse_empty(name, problem));
    if (text == NULL || text_to_number(text, min, SETTING_MAX, seconds))
        return OK;
    return complain(problem, ERR_INVALID, "%s must be a whole number from %d to %d", name, (int)min,
                    SETTING_MAX);
}

static RESULT set_url(struct api_server *endpoint, const char *url, struct problem *problem)
{
    CURLU *parts = curl_url();
    char *host = NULL;

    /* Messages show the URL, so one that holds a password is refused. */
    bool is_good = (text_starts_with(url, "http://") || text_starts_with(url, "https://")) &&
                   strpbrk(url, "?#") == NULL &&
                   curl_url_set(parts, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK &&
                   curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    endpoint->is_loopback = is_good && is_loopback_host(host);
    curl_free(host);
    curl_url_cleanup(parts);
    if (!is_good)
        return complain(problem, ERR_INVALID,
                        "AMPOULE_URL must be like http://127.0.0.1:3217, with no user or query");

    endpoint->url = text_clone(url);
    for (size_t end = strlen(url); endpoint->url[end - 1] == '/'; end--)
        endpoint->url[end - 1] = '\0';
    return OK;
}

static RESULT load_token(struct session *session, const char *path, struct problem *problem)
{
    if (path == NULL || path[0] == '\0')
        return complain(problem, ERR_INVALID,
                        "AMPOULE_URL is set, so AMPOULE_TOKEN_FILE must name a token file");
    /* The path is not shown: it may be the token itself, put there by mistake. */
    TRY(complain_about(problem, "AMPOULE_TOKEN_FILE", secret_load(path, &session->endpoint.token)));
    if (secret_has_byte_order_mark(session->endpoint.token))
        return complain(problem, ERR_INVALID, "AMPOULE_TOKEN_FILE: " BYTE_ORDER_MARK_ADVICE);
    if (!client_can_send(session->endpoint.token))
        return complain(problem, ERR_INVALID, "AMPOULE_TOKEN_FILE: the file must hold one token");
    return OK;
}

struct client session_client(const struct session *session)
{
    return client_of(&session->endpoint, session->cancel);
}

static RESULT fetch_pools(struct session *session, struct problem *problem)
{
    SCOPED(client_drop) struct client client = session_client(session);
    SCOPED(call_drop) struct call call = call_to("GET", "/pools");

    if (getenv("AMPOULE_RETRY_SECONDS") == NULL)
        client.retry_seconds = FIRST_CONTACT_SECONDS;
    TRY(client_call(&client, &call, problem));

    const struct member account[] = {
        {"installation_id", json_share(call.answer, "installation_id")},
        {"tenant", json_share(call.answer, "tenant")},
    };
    session->account = object_of(account, COUNT(account));
    session->pools = json_share(call.answer, "pools");
    return OK;
}

static RESULT begin(struct session *session, const char *purpose, int64_t retry_seconds,
                    struct problem *problem)
{
    *session = (struct session){
        .purpose = purpose,
        .endpoint.retry_seconds = retry_seconds,
        .cancel = interrupt_watch(),
    };
    return read_seconds("AMPOULE_RETRY_SECONDS", 0, &session->endpoint.retry_seconds, problem);
}

static RESULT use_url(struct session *session, const char *url, struct problem *problem)
{
    uuid_generate(session->id);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return complain(problem, ERR_SYSTEM, "cannot set up libcurl");
    return set_url(&session->endpoint, url, problem);
}

const char *session_given_url(void)
{
    return getenv("AMPOULE_URL");
}

static RESULT use_variables(struct session *session, struct problem *problem)
{
    TRY(refuse_empty("AMPOULE_URL", problem));
    TRY(refuse_empty("AMPOULE_CA_FILE", problem));
    session->endpoint.ca_file = getenv("AMPOULE_CA_FILE");
    TRY(use_url(session, session_given_url(), problem));
    return load_token(session, getenv("AMPOULE_TOKEN_FILE"), problem);
}

static RESULT use_embedded(struct session *session, const struct embedded_options *options,
                           struct problem *problem)
{
    TRY(embedded_start(&session->embedded, options, problem));
    session->endpoint.is_embedded = true;
    /* The libraries take milliseconds to start, which they may as well do while the server does. */
    (void)curl_global_init(CURL_GLOBAL_DEFAULT);
    (void)digest_of(span_of_text(""));
    TRY(embedded_await(&session->embedded, problem));
    TRY(use_url(session, session->embedded.url, problem));
    return load_token(session, session->embedded.token_path, problem);
}

/* A server that listens on every address of this machine is reached through the loopback. */
static char *dialable(const char *url)
{
    static const char *const wildcards[][2] = {
        {"://0.0.0.0:", "://127.0.0.1:"},
        {"://[::]:", "://[::1]:"},
    };

    for (size_t i = 0; i < COUNT(wildcards); i++) {
        const char *found = strstr(url, wildcards[i][0]);
        if (found != NULL)
            return text_format("%.*s%s%s", (int)(found - url), url, wildcards[i][1],
                               found + strlen(wildcards[i][0]));
    }
    return text_clone(url);
}

/* Fails with ERR_NOT_FOUND if no server is running, so that no token goes to its old port. */
static RESULT locate_server(const struct config *config, char **url, struct problem *problem)
{
    SCOPED(text_drop) char *published = NULL;
    result found = state_read_url(config->state_dir, &published);

    if (found.code == ERR_NOT_FOUND)
        return complain(problem, ERR_NOT_FOUND, "no control plane is serving %s", config->path);
    TRY(complain_about(problem, config->state_dir, found));
    *url = dialable(published);
    return OK;
}

/* Returns the certificate's public key, as CURLOPT_PINNEDPUBLICKEY takes it. */
static char *pin_of(const struct secret *certificate_pem)
{
    X509 *certificate = tls_read_certificate(certificate_pem);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint8_t *key = NULL;

    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key);
    REQUIRE(size > 0);
    SHA256(key, (size_t)size, digest);
    OPENSSL_free(key);
    X509_free(certificate);

    SCOPED(json_drop) json_t *encoded = base64_encode(span_of(digest, sizeof(digest)));
    return text_format("sha256//%s", json_text(encoded));
}

/*
 * This ignores AMPOULE_URL and its like, so a stale one cannot send the operator's token elsewhere.
 */
static RESULT use_config(struct session *session, const char *path, struct problem *problem)
{
    SCOPED(text_drop) char *url = NULL;

    TRY(config_load(path, &session->config, problem));
    session->endpoint.config_path = session->config->path;
    TRY(locate_server(session->config, &url, problem));
    REQUIRE(url != NULL);
    if (session->config->tls_certificate != NULL)
        session->endpoint.pinned_key = pin_of(session->config->tls_certificate);
    if (session->config->operator_token != NULL)
        session->endpoint.token = secret_clone(session->config->operator_token);
    TRY(use_url(session, url, problem));
    session->endpoint.is_loopback = true; /* it is on this machine, whichever address it has */
    return OK;
}

static RESULT open_either(struct session *session, const char *purpose, bool is_embedded,
                          const struct embedded_options *pool, struct problem *problem)
{
    TRY(begin(session, purpose, RETRY_SECONDS, problem));
    /*
     * An embedded control plane learns of our end through its lifeline, so it needs no frequent
     * keepalive. With a long period, Ctrl-Z does not end the cells.
     */
    session->keepalive_seconds = is_embedded ? SETTING_MAX : KEEPALIVE_SECONDS;
    TRY(read_seconds("AMPOULE_KEEPALIVE_SECONDS", 1, &session->keepalive_seconds, problem));
    TRY(is_embedded ? use_embedded(session, pool, problem) : use_variables(session, problem));
    return fetch_pools(session, problem);
}

result session_open(struct session *session, const char *purpose,
                    const struct embedded_options *pool, struct problem *problem)
{
    return open_either(session, purpose, session_given_url() == NULL, pool, problem);
}

result session_open_embedded(struct session *session, const char *purpose,
                             const struct embedded_options *pool, struct problem *problem)
{
    return open_either(session, purpose, true, pool, problem);
}

result session_open_shared(struct session *session, const char *purpose, struct problem *problem)
{
    TRY(begin(session, purpose, RETRY_SECONDS, problem));
    if (session_given_url() == NULL)
        return complain(problem, ERR_INVALID,
                        "%s needs a running control plane: set AMPOULE_URL and AMPOULE_TOKEN_FILE",
                        purpose);
    TRY(use_variables(session, problem));
    return fetch_pools(session, problem);
}

result session_open_operator(struct session *session, const char *config_path,
                             struct problem *problem)
{
    TRY(begin(session, "operator", OPERATOR_RETRY_SECONDS, problem));
    if (config_path != NULL)
        return use_config(session, config_path, problem);
    if (session_given_url() == NULL)
        return complain(problem, ERR_INVALID,
                        "name a control plane: give --config FILE, or set AMPOULE_URL and "
                        "AMPOULE_TOKEN_FILE");
    return use_variables(session, problem);
}

void session_drop(struct session *session)
{
    text_drop(&session->endpoint.url);
    text_drop(&session->endpoint.pinned_key);
    config_drop(&session->config);
    secret_drop(&session->endpoint.token);
    json_drop(&session->pools);
    json_drop(&session->account);
}

bool session_close(struct session *session)
{
    session_drop(session);
    return embedded_stop(&session->embedded);
}
