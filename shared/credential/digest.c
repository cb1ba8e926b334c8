#include "shared/credential/digest.h"

#include <openssl/sha.h>

struct digest digest_of(struct span bytes)
{
    static const char digits[] = "0123456789abcdef";
    uint8_t sum[SHA256_DIGEST_LENGTH];
    struct digest digest = {0};

    const uint8_t *done = SHA256(bytes.data, bytes.size, sum);
    REQUIRE(done != NULL);
    for (size_t i = 0; i < sizeof(sum); i++) {
        digest.hex[2 * i] = digits[sum[i] >> 4];
        digest.hex[2 * i + 1] = digits[sum[i] & 0xf];
    }
    return digest;
}

struct digest digest_of_json(const json_t *value)
{
    SCOPED(buffer_drop) struct buffer text = {0};

    json_write_sorted(&text, value);
    return digest_of(buffer_span(&text));
}
