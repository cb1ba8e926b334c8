/* launcher/nettle/gcm.c is compared with OpenSSL, which is at the other end of the channel. */
#include "tests/unit/unit.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

#include "launcher/nettle/gcm.h"

#define TEXT_SIZE_MAX (16 * KIB + 1)

static struct {
    uint8_t key[16];
    struct record {
        uint8_t nonce[12];
        uint8_t header[13];
        uint8_t tag[16];
        uint8_t text[TEXT_SIZE_MAX];
    } plain;
} sample;
static mbedtls_gcm_context context;

static int choose_sample(UNUSED void **state)
{
    mbedtls_gcm_init(&context);
    if (RAND_bytes((uint8_t *)&sample, sizeof(sample)) != 1)
        return -1;
    return gcm_keep_key(&context, MBEDTLS_CIPHER_ID_AES, sample.key, 128);
}

static struct record seal_with_openssl(size_t size)
{
    struct record sealed = sample.plain;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int done = 0;

    assert_true(EVP_EncryptInit_ex(cipher, EVP_aes_128_gcm(), NULL, sample.key, sealed.nonce));
    assert_true(EVP_EncryptUpdate(cipher, NULL, &done, sealed.header, sizeof(sealed.header)));
    assert_true(EVP_EncryptUpdate(cipher, sealed.text, &done, sample.plain.text, (int)size));
    assert_true(EVP_EncryptFinal_ex(cipher, sealed.text, &done));
    assert_true(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, sizeof(sealed.tag), sealed.tag));
    EVP_CIPHER_CTX_free(cipher);
    return sealed;
}

/* TLS seals and opens a record where it lies. */
static int seal(struct record *record, int mode, size_t size, size_t tag_size)
{
    return gcm_seal(&context, mode, size, record->nonce, sizeof(record->nonce), record->header,
                    sizeof(record->header), record->text, record->text, tag_size, record->tag);
}

static int unseal(struct record *record, size_t size, size_t tag_size)
{
    return gcm_open(&context, size, record->nonce, sizeof(record->nonce), record->header,
                    sizeof(record->header), record->tag, tag_size, record->text, record->text);
}

static void records_of_any_size_are_sealed_as_by_openssl_and_opened_again(UNUSED void **state)
{
    static const size_t sizes[] = {0, 1, 15, 16, 17, 511, 512, 513, 16 * KIB, TEXT_SIZE_MAX};

    for (size_t i = 0; i < COUNT(sizes); i++) {
        const struct record expected = seal_with_openssl(sizes[i]);
        struct record record = sample.plain;

        assert_int_equal(seal(&record, MBEDTLS_GCM_ENCRYPT, sizes[i], 16), 0);
        assert_memory_equal(&record, &expected, sizeof(record));
        assert_int_equal(unseal(&record, sizes[i], 16), 0);
        assert_memory_equal(record.text, sample.plain.text, sizeof(record.text));
    }
}

static void a_record_with_any_bit_changed_is_refused_and_gives_no_text(UNUSED void **state)
{
    static const uint8_t nothing[40];
    const struct record sealed = seal_with_openssl(sizeof(nothing));

    for (size_t bit = 0; bit < 8 * (offsetof(struct record, text) + sizeof(nothing)); bit++) {
        struct record record = sealed;

        ((uint8_t *)&record)[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_equal(unseal(&record, sizeof(nothing), 16), MBEDTLS_ERR_GCM_AUTH_FAILED);
        assert_memory_equal(record.text, nothing, sizeof(nothing));
    }
}

static void what_tls_never_asks_for_is_refused(UNUSED void **state)
{
    const uint8_t long_key[32] = {1};
    struct record record = seal_with_openssl(1);

    assert_int_equal(unseal(&record, 1, 4), MBEDTLS_ERR_GCM_BAD_INPUT);
    assert_int_equal(seal(&record, MBEDTLS_GCM_ENCRYPT, 1, 4), MBEDTLS_ERR_GCM_BAD_INPUT);
    assert_int_equal(seal(&record, MBEDTLS_GCM_DECRYPT, 1, 16), MBEDTLS_ERR_GCM_BAD_INPUT);
    assert_int_equal(gcm_keep_key(&context, MBEDTLS_CIPHER_ID_AES, long_key, 256),
                     MBEDTLS_ERR_GCM_BAD_INPUT);
    assert_int_equal(gcm_keep_key(&context, MBEDTLS_CIPHER_ID_CAMELLIA, long_key, 128),
                     MBEDTLS_ERR_GCM_BAD_INPUT);
}

static void a_key_is_wiped_with_its_context(UNUSED void **state)
{
    assert_non_null(memmem(&context, sizeof(context), sample.key, sizeof(sample.key)));
    gcm_forget_key(&context);
    assert_null(memmem(&context, sizeof(context), sample.key, sizeof(sample.key)));
}

#define WITH_SAMPLE(test) cmocka_unit_test_setup(test, choose_sample)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SAMPLE(records_of_any_size_are_sealed_as_by_openssl_and_opened_again),
        WITH_SAMPLE(a_record_with_any_bit_changed_is_refused_and_gives_no_text),
        WITH_SAMPLE(what_tls_never_asks_for_is_refused),
        WITH_SAMPLE(a_key_is_wiped_with_its_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
