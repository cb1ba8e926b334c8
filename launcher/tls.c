/*
 * With mbedTLS 3.6 this speaks only TLS 1.3, and with 2.28, which lacks that, only TLS 1.2. The
 * cipher is AES-GCM where the processor accelerates it, and otherwise ChaCha20, which is constant-
 * time on any processor.
 */
#include "launcher/tls.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <mbedtls/ecdsa.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <mbedtls/version.h>

#include "launcher/nettle/gcm.h"
#include "shared/util/file.h"

#define CERTIFICATE_MAX (4 * KIB)
#define STACK_WIPE_SIZE (32 * KIB)
#define NAME "CN=ampoule-launcher"

struct tls {
    mbedtls_ssl_context ssl;
    int fd;
    size_t unfinished; /* the size of a write that would have blocked */
};

static mbedtls_ssl_config config;
static mbedtls_pk_context private_key;
static mbedtls_x509_crt own_certificate;
static mbedtls_x509_crt pinned;

/* ---- What differs between versions ---- */

#if MBEDTLS_VERSION_MAJOR >= 3 && defined(MBEDTLS_SSL_PROTO_TLS1_3)
static bool choose_protocol(void)
{
    static const int aes[] = {MBEDTLS_TLS1_3_AES_128_GCM_SHA256, 0};
    static const int chacha[] = {MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256, 0};

    /* There is only one, since under TLS 1.3 the library goes by the client's order. */
    mbedtls_ssl_conf_ciphersuites(&config, gcm_is_accelerated() ? aes : chacha);
    mbedtls_ssl_conf_min_tls_version(&config, MBEDTLS_SSL_VERSION_TLS1_3);
    mbedtls_ssl_conf_tls13_key_exchange_modes(&config,
                                              MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL);
    return psa_crypto_init() == PSA_SUCCESS;
}

static bool set_serial(mbedtls_x509write_cert *draft)
{
    unsigned char one = 1;
    return mbedtls_x509write_crt_set_serial_raw(draft, &one, sizeof(one)) == 0;
}
#else
static bool choose_protocol(void)
{
    static const int suites[] = {MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
                                 MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, 0};
    static const mbedtls_ecp_group_id curves[] = {MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_NONE};

    mbedtls_ssl_conf_min_version(&config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_ciphersuites(&config, gcm_is_accelerated() ? suites : &suites[1]);
    mbedtls_ssl_conf_curves(&config, curves);
    return true;
}

static bool set_serial(mbedtls_x509write_cert *draft)
{
    SCOPED(mbedtls_mpi_free) mbedtls_mpi one;
    mbedtls_mpi_init(&one);
    return mbedtls_mpi_lset(&one, 1) == 0 && mbedtls_x509write_crt_set_serial(draft, &one) == 0;
}
#endif

/* ---- The two identities ---- */

/* The bytes come straight from the kernel, so that no generator's state outlives the key. */
static int fill_random(UNUSED void *owner, unsigned char *bytes, size_t size)
{
    return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : MBEDTLS_ERR_ECP_RANDOM_FAILED;
}

/* mbedtls_ecp_gen_key would miss nettle/curve.c, since a wrap takes no call within one file. */
static bool make_key(void)
{
    mbedtls_pk_init(&private_key);
    return mbedtls_pk_setup(&private_key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) == 0 &&
           mbedtls_ecdsa_genkey(mbedtls_pk_ec(private_key), MBEDTLS_ECP_DP_SECP256R1, fill_random,
                                NULL) == 0;
}

/* The peer pins the bytes, so the names and dates mean nothing. */
static bool make_certificate(char pem[static CERTIFICATE_MAX])
{
    SCOPED(mbedtls_x509write_crt_free) mbedtls_x509write_cert draft;
    unsigned char *text = (unsigned char *)pem;

    mbedtls_x509write_crt_init(&draft);
    mbedtls_x509write_crt_set_version(&draft, MBEDTLS_X509_CRT_VERSION_1);
    mbedtls_x509write_crt_set_md_alg(&draft, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&draft, &private_key);
    mbedtls_x509write_crt_set_issuer_key(&draft, &private_key);
    mbedtls_x509_crt_init(&own_certificate);
    return set_serial(&draft) && mbedtls_x509write_crt_set_subject_name(&draft, NAME) == 0 &&
           mbedtls_x509write_crt_set_issuer_name(&draft, NAME) == 0 &&
           mbedtls_x509write_crt_set_validity(&draft, "20000101000000", "99991231235959") == 0 &&
           mbedtls_x509write_crt_pem(&draft, text, CERTIFICATE_MAX, fill_random, NULL) == 0 &&
           mbedtls_x509_crt_parse(&own_certificate, text, strlen(pem) + 1) == 0;
}

/* Replaces the library's verdict: only the very bytes that were pinned pass, and no chain. */
static int check_pin(UNUSED void *owner, mbedtls_x509_crt *shown, int depth, uint32_t *flags)
{
    bool same = depth == 0 && shown->raw.len == pinned.raw.len &&
                memcmp(shown->raw.p, pinned.raw.p, pinned.raw.len) == 0;

    *flags = same ? 0 : MBEDTLS_X509_BADCERT_NOT_TRUSTED;
    return 0;
}

static bool configure(void)
{
    mbedtls_ssl_config_init(&config);
    if (mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_SERVER, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
    mbedtls_ssl_conf_rng(&config, fill_random, NULL);
    mbedtls_ssl_conf_authmode(&config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(&config, &pinned, NULL);
    mbedtls_ssl_conf_verify(&config, check_pin, NULL);
    return choose_protocol();
}

result tls_make_identity(const char *own_dir)
{
    SCOPED(text_drop) char *path = text_format("%s/certificate.pem", own_dir);
    char pem[CERTIFICATE_MAX];

    if (!configure() || !make_key() || !make_certificate(pem) ||
        mbedtls_ssl_conf_own_cert(&config, &own_certificate, &private_key) != 0)
        return fail(ERR_SYSTEM, "cannot make a key and a certificate");
    return reword(file_create(path, 0644, span_of_text(pem)),
                  "cannot create the certificate in --own-dir");
}

result tls_pin_peer(const char *peer_dir)
{
    SCOPED(text_drop) char *path = text_format("%s/certificate.pem", peer_dir);
    SCOPED(buffer_drop) struct buffer pem = {0};

    if (pinned.raw.len > 0)
        return OK;
    TRY(file_read(path, O_NOFOLLOW, CERTIFICATE_MAX, &pem));
    buffer_append(&pem, span_of("", 1)); /* mbedTLS knows PEM by its terminator */
    if (mbedtls_x509_crt_parse(&pinned, buffer_span(&pem).data, pem.size) == 0 &&
        pinned.next == NULL)
        return OK;
    mbedtls_x509_crt_free(&pinned);
    return fail(ERR_INVALID, "the file in --peer-dir does not hold exactly one certificate");
}

void tls_forget_key(void)
{
    /* The library wipes its heap, but its arithmetic may have left pieces on the stack. */
    uint8_t stack[STACK_WIPE_SIZE];

    mbedtls_pk_free(&private_key);
    explicit_bzero(stack, sizeof(stack));
}

/* ---- A connection ---- */

/* The linker's --wrap puts this in the place of the library's whole TLS client. */
int refuse_to_be_client(void) __asm__("__wrap_mbedtls_ssl_handshake_client_step");
int refuse_to_be_client(void)
{
    return MBEDTLS_ERR_SSL_FEATURE_UNAVAILABLE;
}

static int send_bytes(void *owner, const unsigned char *bytes, size_t size)
{
    const struct tls *tls = owner;
    ssize_t sent = send(tls->fd, bytes, size, MSG_NOSIGNAL);

    if (sent >= 0)
        return (int)sent;
    return errno == EAGAIN ? MBEDTLS_ERR_SSL_WANT_WRITE : MBEDTLS_ERR_NET_CONN_RESET;
}

static int receive_bytes(void *owner, unsigned char *bytes, size_t size)
{
    const struct tls *tls = owner;
    ssize_t got = recv(tls->fd, bytes, size, 0);

    if (got > 0)
        return (int)got;
    return got < 0 && errno == EAGAIN ? MBEDTLS_ERR_SSL_WANT_READ : MBEDTLS_ERR_NET_CONN_RESET;
}

struct tls *tls_new(int fd)
{
    struct tls *tls = allocate(sizeof(*tls));

    REQUIRE(pinned.raw.len > 0);
    tls->fd = fd;
    mbedtls_ssl_init(&tls->ssl);
    REQUIRE(mbedtls_ssl_setup(&tls->ssl, &config) == 0); /* it only allocates */
    mbedtls_ssl_set_bio(&tls->ssl, tls, send_bytes, receive_bytes, NULL);
    return tls;
}

void tls_drop(struct tls **tls)
{
    if (*tls == NULL)
        return;
    mbedtls_ssl_free(&(*tls)->ssl);
    fd_drop(&(*tls)->fd);
    free(*tls);
    *tls = NULL;
}

result tls_handshake(struct tls *tls, int *wait_for)
{
    int status = mbedtls_ssl_handshake(&tls->ssl);

    *wait_for = status == MBEDTLS_ERR_SSL_WANT_WRITE ? POLLOUT : POLLIN;
    if (status == MBEDTLS_ERR_SSL_WANT_READ || status == MBEDTLS_ERR_SSL_WANT_WRITE)
        return OK;
    if (status != 0 || mbedtls_ssl_get_verify_result(&tls->ssl) != 0)
        return fail(ERR_DENIED,
                    "the peer did not complete a handshake with the pinned certificate");
    *wait_for = 0;
    return OK;
}

static RESULT count_moved(int status, size_t *size)
{
    *size = status > 0 ? (size_t)status : 0;
    if (status > 0 || status == MBEDTLS_ERR_SSL_WANT_READ || status == MBEDTLS_ERR_SSL_WANT_WRITE)
        return OK;
    if (status == MBEDTLS_ERR_NET_CONN_RESET || status == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return fail(ERR_UNAVAILABLE, "the channel was closed");
    return fail(ERR_PROTOCOL, "the channel's TLS failed");
}

result tls_read(struct tls *tls, uint8_t record[static TLS_RECORD_MAX], size_t *size)
{
    return count_moved(mbedtls_ssl_read(&tls->ssl, record, TLS_RECORD_MAX), size);
}

result tls_write(struct tls *tls, struct span bytes, size_t *size)
{
    /* mbedTLS has already encrypted a blocked write, and would report a longer one as sent. */
    size_t offered = tls->unfinished > 0 ? tls->unfinished : size_min(bytes.size, TLS_RECORD_MAX);

    TRY(count_moved(mbedtls_ssl_write(&tls->ssl, bytes.data, offered), size));
    tls->unfinished = *size == 0 ? offered : 0;
    return OK;
}
