#include "sidecar/tls.h"

#include <fcntl.h>
#include <string.h>

#include <openssl/pem.h>

#include "shared/util/file.h"
#include "sidecar/targets.h"

#define LINK_NAME "ampoule-link"
#define CERTIFICATE_FILE_MAX (16 * KIB)
#define CA_FILE_MAX (64 * KIB)

/* One context serves both connections, since making one is a large part of start-up. */
static SSL_CTX *context;
static SSL *channel_session; /* holds our key, until the channel takes it */
static struct buffer pinned; /* the launcher's certificate, as DER */

static void bio_drop(BIO **bio)
{
    BIO_free(*bio);
}

static void certificate_drop(X509 **certificate)
{
    X509_free(*certificate);
}

static void key_drop(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static BIO *bio_over(const struct buffer *text)
{
    BIO *bio = BIO_new_mem_buf(buffer_span(text).data, (int)text->size);
    REQUIRE(bio != NULL);
    return bio;
}

static bool is_pinned(X509 *certificate)
{
    uint8_t *der = NULL;
    int size = i2d_X509(certificate, &der);
    bool same = size > 0 && (size_t)size == pinned.size &&
                memcmp(der, buffer_span(&pinned).data, pinned.size) == 0;
    OPENSSL_free(der);
    return same;
}

/* The pin counts only on the channel, and the CA only on the link. */
static int verify_peer(X509_STORE_CTX *chain, UNUSED void *owner)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());

    if (SSL_get_app_data(session) != &pinned)
        return X509_verify_cert(chain) == 1;
    if (is_pinned(X509_STORE_CTX_get0_cert(chain)))
        return 1;
    X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
    return 0;
}

static RESULT make_context(void)
{
    const uint64_t lean = OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
                          OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                          OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS;

    if (OPENSSL_init_ssl(lean, NULL) == 1)
        context = SSL_CTX_new(TLS_client_method());
    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+ECDSA+AESGCM:ECDHE+ECDSA+CHACHA20") != 1)
        return fail(ERR_SYSTEM, "cannot set TLS up");

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify_peer, NULL);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_NO_AUTO_CHAIN);
    /* Otherwise a peer that sends only handshake messages could keep one read from returning. */
    SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
    return OK;
}

static RESULT trust_link_ca(const char *path)
{
    SCOPED(buffer_drop) struct buffer text = {0};
    TRY(reword(file_read(path, 0, CA_FILE_MAX, &text), "cannot read --link-ca"));

    SCOPED(bio_drop) BIO *bio = bio_over(&text);
    for (size_t count = 0;; count++) {
        SCOPED(certificate_drop) X509 *authority = PEM_read_bio_X509(bio, NULL, NULL, NULL);
        if (authority == NULL)
            return count > 0 ? OK : fail(ERR_INVALID, "--link-ca holds no certificate");
        if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority) != 1)
            return fail(ERR_SYSTEM, "cannot trust --link-ca");
    }
}

/* X509_set_pubkey would first load all of OpenSSL's encoders, which is an eighth of start-up. */
static bool set_public_key(X509 *certificate, EVP_PKEY *key)
{
    uint8_t *point = NULL;
    int size = (int)EVP_PKEY_get1_encoded_public_key(key, &point);

    return size > 0 && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
                                              OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                              OBJ_nid2obj(NID_X9_62_prime256v1), point, size) == 1;
}

/* It is pinned, and its key dies with the cell, so its dates say nothing and no clock matters. */
static bool sign_certificate(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    const uint8_t *common_name = (const uint8_t *)"ampoule-sidecar";

    return X509_set_version(certificate, X509_VERSION_3) == 1 &&
           ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, common_name, -1, -1, 0) == 1 &&
           X509_set_issuer_name(certificate, name) == 1 &&
           ASN1_TIME_set_string(X509_getm_notBefore(certificate), "700101000000Z") == 1 &&
           ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
           set_public_key(certificate, key) && X509_sign(certificate, key, EVP_sha256()) > 0;
}

static RESULT publish_certificate(X509 *certificate, const char *own_dir)
{
    SCOPED(bio_drop) BIO *bio = BIO_new(BIO_s_mem());
    SCOPED(text_drop) char *path = text_format("%s/" CERTIFICATE_FILE, own_dir);
    char *text = NULL;

    if (bio == NULL || PEM_write_bio_X509(bio, certificate) != 1)
        return fail(ERR_SYSTEM, "cannot encode the certificate");
    size_t size = (size_t)BIO_get_mem_data(bio, &text);
    return reword(file_create(path, 0644, span_of(text, size)),
                  "cannot publish the certificate in --own-dir");
}

static RESULT make_channel_session(const char *own_dir)
{
    SCOPED(key_drop) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    SCOPED(certificate_drop) X509 *draft = X509_new();
    bool is_signed = key != NULL && draft != NULL && sign_certificate(draft, key);
    SCOPED(certificate_drop) X509 *certificate = is_signed ? X509_dup(draft) : NULL; /* parses it */

    channel_session = SSL_new(context);
    if (certificate == NULL || channel_session == NULL ||
        SSL_use_cert_and_key(channel_session, certificate, key, NULL, 1) != 1 ||
        SSL_set_min_proto_version(channel_session, TLS1_2_VERSION) != 1 || /* for mbedTLS 2.28 */
        SSL_set1_groups_list(channel_session, "P-256") != 1 || /* the launcher's quick one */
        SSL_set_app_data(channel_session, &pinned) != 1)
        return fail(ERR_SYSTEM, "cannot make the channel's key and certificate");
    return publish_certificate(certificate, own_dir);
}

result tls_prepare(const char *link_ca, const char *own_dir)
{
    TRY(make_context());
    TRY(trust_link_ca(link_ca));
    return make_channel_session(own_dir);
}

result tls_for_link(SSL **session)
{
    *session = SSL_new(context);
    if (*session == NULL || SSL_set1_host(*session, LINK_NAME) != 1)
        return fail(ERR_SYSTEM, "cannot start a TLS session");
    return OK;
}

static RESULT pin_launcher(void)
{
    SCOPED(buffer_drop) struct buffer text = {0};
    TRY(reword(file_read(targets->peer_certificate, O_NOFOLLOW, CERTIFICATE_FILE_MAX, &text),
               "the launcher's certificate is not a small, regular, readable file"));

    SCOPED(bio_drop) BIO *bio = bio_over(&text);
    char *label = NULL;
    char *headers = NULL;
    uint8_t *der = NULL;
    long size = 0;
    if (PEM_read_bio(bio, &label, &headers, &der, &size) != 1)
        return fail(ERR_INVALID, "the launcher's certificate is not PEM");
    buffer_append(&pinned, span_of(der, (size_t)size));
    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_free(der);
    return OK;
}

result tls_for_channel(SSL **session)
{
    REQUIRE(channel_session != NULL);
    TRY(pin_launcher());
    *session = channel_session;
    channel_session = NULL;
    return OK;
}
