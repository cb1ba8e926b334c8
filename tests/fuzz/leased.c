#include "tests/fuzz/leased.h"

#include "tests/fuzz/fuzz.h"

struct span leased_attestation(void)
{
    static const struct identity identity = {LEASED_CELL, "t", "p", {"s", "c", "d"}};
    static const struct lease lease = {LEASED_ID, 2, 7258118400000, {"o", "w", "t", "r"}};
    static struct secret *attestation;

    if (attestation == NULL) {
        SCOPED(secret_drop) struct secret *key = secret_new(span_of_text(LEASED_KEY));
        attestation = attestation_make(key, &identity, &lease);
    }
    return secret_expose(attestation);
}

void leased_fill_in(struct span text, struct buffer *out)
{
    while (text.size > 0) {
        struct span piece = span_take(&text, text.data[0] == '$' ? 2 : 1);
        if (fuzz_same(piece, span_of_text("$K")))
            piece = span_of_text(LEASED_KEY);
        else if (fuzz_same(piece, span_of_text("$A")))
            piece = leased_attestation();
        buffer_append(out, piece);
    }
}
