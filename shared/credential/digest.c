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
    size_t flags = JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY;
    size_t size = json_dumpb(value, NULL, 0, flags);
    SCOPED(text_drop) char *text = allocate(size);

    size_t written = json_dumpb(value, text, size, flags);
    REQUIRE(size > 0 && written == size);
    return digest_of(span_of(text, size));
}
