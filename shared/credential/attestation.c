#include "shared/credential/attestation.h"

#include <inttypes.h>
#include <string.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>

/* No field holds a NUL, so no two lists of fields give the same message. */
struct secret *attestation_mac(const struct secret *key, const char *prefix,
                               const char *const *fields, size_t count)
{
    SCOPED(buffer_drop) struct buffer message = {0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_append(&message, span_of("", 1));
        buffer_append(&message, span_of_text(fields[i]));
    }

    struct span key_bytes = secret_expose(key);
    uint8_t mac[SHA256_DIGEST_LENGTH];
    const uint8_t *done = HMAC(EVP_sha256(), key_bytes.data, (int)key_bytes.size,
                               buffer_span(&message).data, message.size, mac, NULL);
    REQUIRE(done != NULL);
    struct secret *encoded = secret_encode(prefix, span_of(mac, sizeof(mac)));
    explicit_bzero(mac, sizeof(mac));
    return encoded;
}

struct secret *attestation_make(const struct secret *cell_key, const struct identity *identity,
                                const struct lease *lease)
{
    SCOPED(text_drop) char *generation = text_format("%" PRId64, lease->generation);
    SCOPED(text_drop) char *expires_at = text_format("%" PRId64, lease->expires_at);
    const char *const fields[] = {
        "ampoule-lease-attestation-v1",
        identity->cell_id,
        identity->tenant,
        identity->provider_cell_id,
        identity->release.set_id,
        identity->release.runtime_class,
        identity->release.policy_digest,
        lease->id,
        generation,
        expires_at,
        lease->binding.organization_id,
        lease->binding.workspace_id,
        lease->binding.thread_id,
        lease->binding.runner_session_id,
    };
    return attestation_mac(cell_key, ATTESTATION_PREFIX, fields, COUNT(fields));
}
