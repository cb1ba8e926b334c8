#include "control-plane/link/certificate.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "shared/file.h"

#define LINK_NAME "ampoule-link"
#define FILE_SIZE_MAX (16 * KIB)

struct pair {
    EVP_PKEY *key;
    X509 *certificate;
};

static void pair_drop(struct pair *pair)
{
    EVP_PKEY_free(pair->key);
    X509_free(pair->certificate);
}

static void bio_drop(BIO **bio)
{
    BIO_free(*bio);
}

static struct span bio_span(BIO *bio)
{
    char *data = NULL;
    long size = BIO_get_mem_data(bio, &data);
    return span_of(data, (size_t)size);
}

static bool add_extension(X509 *certificate, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    bool added = extension != NULL && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
    return added;
}

/* Valid at any date: trust comes from the pin, and a wrong clock must not cut cells off. */
static bool generate(struct pair *pair)
{
    pair->key = EVP_EC_gen("P-256");
    pair->certificate = X509_new();
    X509 *certificate = pair->certificate;
    if (pair->key == NULL || certificate == NULL)
        return false;

    X509_NAME *name = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)LINK_NAME, -1, -1,
                                      0) &&
           X509_set_issuer_name(certificate, name) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
           X509_set_pubkey(certificate, pair->key) &&
           add_extension(certificate, NID_subject_alt_name, "DNS:" LINK_NAME) &&
           X509_sign(certificate, pair->key, EVP_sha256()) > 0;
}

static RESULT save(const struct pair *pair, const char *state_dir, const char *path)
{
    SCOPED(bio_drop) BIO *pem = BIO_new(BIO_s_secmem());
    if (!PEM_write_bio_PrivateKey(pem, pair->key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(pem, pair->certificate))
        return fail(ERR_SYSTEM, "cannot encode the certificate");

    SCOPED(text_drop) char *draft = text_format("%s.new", path);
    SCOPED(fd_drop) int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_system("cannot create the file");
    TRY(file_write_all(file, bio_span(pem)));

    SCOPED(fd_drop) int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fsync(file) != 0 || rename(draft, path) != 0 || fsync(folder) != 0)
        return fail_system("cannot save the file");
    return OK;
}

static RESULT load_or_generate(const char *state_dir, const char *path, struct pair *pair)
{
    SCOPED(buffer_drop) struct buffer content = {0};
    result read = file_read(path, 0, FILE_SIZE_MAX, &content);

    if (read.os_error == ENOENT) {
        if (!generate(pair))
            return fail(ERR_SYSTEM, "cannot make a certificate");
        return save(pair, state_dir, path);
    }
    TRY(read);
    SCOPED(bio_drop) BIO *pem = BIO_new_mem_buf(buffer_span(&content).data, (int)content.size);
    pair->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL);
    pair->certificate = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    if (pair->key == NULL || pair->certificate == NULL)
        return fail(ERR_INVALID, "it does not hold a key and then a certificate");
    return OK;
}

static RESULT configure(const struct pair *pair, struct link_certificate *certificate)
{
    SCOPED(bio_drop) BIO *pem = BIO_new(BIO_s_mem());
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    certificate->tls = tls;
    if (tls == NULL || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_use_certificate(tls, pair->certificate) ||
        !SSL_CTX_use_PrivateKey(tls, pair->key) || !SSL_CTX_set_num_tickets(tls, 0) ||
        !PEM_write_bio_X509(pem, pair->certificate))
        return fail(ERR_INVALID, "its key and certificate cannot serve TLS");
    SSL_CTX_set_options(tls, SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);

    struct span text = bio_span(pem);
    certificate->pem = text_format("%.*s", (int)text.size, (const char *)text.data);
    return OK;
}

result link_certificate_load(const char *state_dir, struct link_certificate *certificate,
                             struct problem *problem)
{
    SCOPED(text_drop) char *path = text_format("%s/link.pem", state_dir);
    SCOPED(pair_drop) struct pair pair = {0};

    TRY(complain_about(problem, path, load_or_generate(state_dir, path, &pair)));
    return complain_about(problem, path, configure(&pair, certificate));
}

void link_certificate_drop(struct link_certificate *certificate)
{
    SSL_CTX_free(certificate->tls);
    text_drop(&certificate->pem);
    certificate->tls = NULL;
}
