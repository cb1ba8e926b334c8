/* The channel's two ciphers with nothing around them: the launcher's code, on records of its size.
 */
#include <mbedtls/chachapoly.h>

#include "launcher/nettle/gcm.h"
#include "tests/bench/timer/jobs.h"
#include "tests/bench/timer/stopwatch.h"

#define RECORD_SIZE (16 * KIB)

static uint8_t record[RECORD_SIZE];
static const uint8_t key[32] = {1};
static const uint8_t nonce[12] = {2};
static uint8_t tag[16];

static bool seal_with_chacha(size_t bytes)
{
    SCOPED(mbedtls_chachapoly_free) mbedtls_chachapoly_context cipher;

    mbedtls_chachapoly_init(&cipher);
    int status = mbedtls_chachapoly_setkey(&cipher, key);
    for (size_t done = 0; status == 0 && done < bytes; done += RECORD_SIZE)
        status = mbedtls_chachapoly_encrypt_and_tag(&cipher, RECORD_SIZE, nonce, NULL, 0, record,
                                                    record, tag);
    return status == 0;
}

static bool seal_with_aes(size_t bytes)
{
    mbedtls_gcm_context cipher = {0};
    int status = gcm_keep_key(&cipher, MBEDTLS_CIPHER_ID_AES, key, 128);

    for (size_t done = 0; status == 0 && done < bytes; done += RECORD_SIZE)
        status = gcm_seal(&cipher, MBEDTLS_GCM_ENCRYPT, RECORD_SIZE, nonce, sizeof(nonce), nonce, 0,
                          record, record, sizeof(tag), tag);
    return status == 0;
}

/* Reports how long `bytes` take with the cipher that the `channel` has here, and with `chacha`. */
result job_cipher(const json_t *job, json_t **report)
{
    const size_t bytes = job_number(job, "bytes");
    int64_t mark = stopwatch_now();
    const bool has_chacha = seal_with_chacha(bytes);
    const json_int_t chacha = stopwatch_lap(&mark);

    if (!has_chacha || (gcm_is_accelerated() && !seal_with_aes(bytes)))
        return fail(ERR_SYSTEM, "cannot encrypt");
    const json_int_t channel = gcm_is_accelerated() ? stopwatch_lap(&mark) : chacha;
    *report = json_pack("{sI sI}", "channel", channel, "chacha", chacha);
    return OK;
}
