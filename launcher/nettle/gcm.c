#include "launcher/nettle/gcm.h"

#include <string.h>

#include <nettle/gcm.h>
#include <nettle/memops.h>
#include <nettle/version.h>

#include "shared/util/base.h"

_Static_assert(sizeof(mbedtls_gcm_context) >= AES128_KEY_SIZE, "a context must hold a key");

/* Nettle uses the instruction for GCM's hash from version 3.8. */
bool gcm_is_accelerated(void)
{
#if defined(__x86_64__) && NETTLE_VERSION_MAJOR * 100 + NETTLE_VERSION_MINOR >= 308
    return __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
#else
    return false;
#endif
}

int gcm_keep_key(mbedtls_gcm_context *context, mbedtls_cipher_id_t cipher, const unsigned char *key,
                 unsigned bits)
{
    if (cipher != MBEDTLS_CIPHER_ID_AES || bits != 8 * AES128_KEY_SIZE)
        return MBEDTLS_ERR_GCM_BAD_INPUT;
    memcpy(context, key, AES128_KEY_SIZE);
    return 0;
}

void gcm_forget_key(mbedtls_gcm_context *context)
{
    if (context != NULL)
        explicit_bzero(context, sizeof(*context));
}

static void state_drop(struct gcm_aes128_ctx *state)
{
    explicit_bzero(state, sizeof(*state));
}

/* Expanding the key takes a thirtieth of the time that a full record does. */
static void begin(struct gcm_aes128_ctx *state, const mbedtls_gcm_context *context,
                  const uint8_t nonce[static GCM_IV_SIZE], const uint8_t *header,
                  size_t header_size)
{
    gcm_aes128_set_key(state, (const uint8_t *)context);
    gcm_aes128_set_iv(state, GCM_IV_SIZE, nonce);
    gcm_aes128_update(state, header_size, header);
}

int gcm_seal(mbedtls_gcm_context *context, int mode, size_t size, const unsigned char *nonce,
             size_t nonce_size, const unsigned char *header, size_t header_size,
             const unsigned char *from, unsigned char *to, size_t tag_size, unsigned char *tag)
{
    SCOPED(state_drop) struct gcm_aes128_ctx state;

    if (mode != MBEDTLS_GCM_ENCRYPT || nonce_size != GCM_IV_SIZE || tag_size != GCM_DIGEST_SIZE)
        return MBEDTLS_ERR_GCM_BAD_INPUT;
    begin(&state, context, nonce, header, header_size);
    gcm_aes128_encrypt(&state, size, to, from);
    gcm_aes128_digest(&state, GCM_DIGEST_SIZE, tag);
    return 0;
}

int gcm_open(mbedtls_gcm_context *context, size_t size, const unsigned char *nonce,
             size_t nonce_size, const unsigned char *header, size_t header_size,
             const unsigned char *tag, size_t tag_size, const unsigned char *from,
             unsigned char *to)
{
    SCOPED(state_drop) struct gcm_aes128_ctx state;
    uint8_t true_tag[GCM_DIGEST_SIZE];

    if (nonce_size != GCM_IV_SIZE || tag_size != GCM_DIGEST_SIZE)
        return MBEDTLS_ERR_GCM_BAD_INPUT;
    begin(&state, context, nonce, header, header_size);
    gcm_aes128_decrypt(&state, size, to, from);
    gcm_aes128_digest(&state, GCM_DIGEST_SIZE, true_tag);
    if (memeql_sec(tag, true_tag, GCM_DIGEST_SIZE))
        return 0;
    explicit_bzero(to, size);
    return MBEDTLS_ERR_GCM_AUTH_FAILED;
}

int gcm_refuse_pieces(void)
{
    return MBEDTLS_ERR_GCM_BAD_INPUT;
}
