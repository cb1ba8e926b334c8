#include "control-plane/receipt/key.h"

#include "control-plane/common/pem.h"

static bool generate(BIO *pem)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    bool written = key != NULL && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);

    EVP_PKEY_free(key);
    return written;
}

static RESULT load(const char *path, struct receipt_key *key)
{
    SCOPED(pem_drop) BIO *private_pem = NULL;
    SCOPED(pem_drop) BIO *public_pem = BIO_new(BIO_s_mem());

    TRY(pem_read_or_create(path, generate, &private_pem));
    key->key = PEM_read_bio_PrivateKey(private_pem, NULL, NULL, NULL);
    if (key->key == NULL || !EVP_PKEY_is_a(key->key, "ED25519") ||
        !PEM_write_bio_PUBKEY(public_pem, key->key))
        return fail(ERR_INVALID, "it does not hold an Ed25519 private key");
    key->public_pem = pem_text(public_pem);
    return OK;
}

result receipt_key_load(const char *state_dir, struct receipt_key *key, struct problem *problem)
{
    SCOPED(text_drop) char *path = text_format("%s/receipt.key", state_dir);
    return complain_about(problem, path, load(path, key));
}

result receipt_key_load_public(const char *path, struct receipt_key *key)
{
    SCOPED(pem_drop) BIO *pem = NULL;

    TRY(pem_read(path, &pem));
    key->key = PEM_read_bio_PUBKEY(pem, NULL, NULL, NULL);
    if (key->key == NULL || !EVP_PKEY_is_a(key->key, "ED25519"))
        return fail(ERR_INVALID, "it does not hold an Ed25519 public key as PEM");
    return OK;
}

void receipt_key_drop(struct receipt_key *key)
{
    EVP_PKEY_free(key->key);
    key->key = NULL;
    text_drop(&key->public_pem);
}
