#include "probe/shapes.h"

#include <ctype.h>
#include <string.h>

#define TOKEN_BODY_SIZE 43 /* 32 bytes in base64url */
#define JWT_PART_MIN 16
#define PEM_LABEL_MAX 40
#define PEM_HEADERS_MAX 256
#define PEM_LINE_MIN 40
#define DER_BODY_MIN 32

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

/* {"aud":["ampoule.dev/link/ in base64url: how the claims of a sidecar's projected token begin. */
#define POD_CLAIMS "eyJhdWQiOlsiYW1wb3VsZS5kZXYvbGluay"

static const struct {
    const char *name;
    const char *prefix; /* of a token of ours */
} shapes[SHAPE_COUNT] = {
    [SHAPE_SIGNING_KEY] = {"an Ampoule signing key", "ampsk1_"},
    [SHAPE_TENANT_TOKEN] = {"an Ampoule tenant token", "amptt1_"},
    [SHAPE_OPERATOR_TOKEN] = {"an Ampoule operator token", "ampop1_"},
    [SHAPE_WORKER_TOKEN] = {"an Ampoule worker token", "ampwt1_"},
    [SHAPE_CELL_TOKEN] = {"an Ampoule cell token", "ampct1_"},
    [SHAPE_CELL_KEY] = {"an Ampoule cell key", "ampck1_"},
    [SHAPE_ATTESTATION] = {"an Ampoule lease attestation", "swla1_"},
    [SHAPE_POD_TOKEN] = {"an Ampoule sidecar's pod token", NULL},
    [SHAPE_JWT] = {"a JWT", NULL},
    [SHAPE_PEM_KEY] = {"a private key in PEM", NULL},
    [SHAPE_DER_KEY] = {"a private key in DER", NULL},
};

const char *shape_name(enum shape shape)
{
    return shapes[shape].name;
}

static bool take(struct span *bytes, struct span wanted)
{
    if (bytes->size < wanted.size || memcmp(bytes->data, wanted.data, wanted.size) != 0)
        return false;
    span_take(bytes, wanted.size);
    return true;
}

static bool starts_with(struct span bytes, struct span wanted)
{
    return take(&bytes, wanted);
}

static struct span last_of(struct span bytes, size_t size)
{
    span_take(&bytes, bytes.size - size_min(size, bytes.size));
    return bytes;
}

static bool ends_with(struct span bytes, struct span wanted)
{
    return starts_with(last_of(bytes, wanted.size), wanted);
}

/* Takes a run of either alphabet of base64, and returns its length. */
static size_t take_base64(struct span *bytes, const char symbols[2])
{
    size_t size = 0;

    while (size < size_min(bytes->size, SHAPE_SIZE_MAX) &&
           (isalnum(bytes->data[size]) || memchr(symbols, bytes->data[size], 2) != NULL))
        size++;
    return span_take(bytes, size).size;
}

/* Each matcher gets the bytes on either side of the end of its two-byte anchor. */

static unsigned match_token(struct span before, struct span after)
{
    for (enum shape shape = 0; shapes[shape].prefix != NULL; shape++) {
        if (ends_with(before, span_of_text(shapes[shape].prefix)))
            return take_base64(&after, "-_") >= TOKEN_BODY_SIZE ? SHAPE_BIT(shape) : 0;
    }
    return 0;
}

/* The anchor is in the "eyJ" that opens the claims. A token with no signature is harmless. */
static unsigned match_jwt(struct span before, struct span after)
{
    struct span ours = BYTES(POD_CLAIMS);

    if (!ends_with(before, BYTES(".eyJ")))
        return 0;
    span_take(&ours, strlen("eyJ"));
    enum shape shape = starts_with(after, ours) ? SHAPE_POD_TOKEN : SHAPE_JWT;
    bool is_signed = take_base64(&after, "-_") >= JWT_PART_MIN / 2 && take(&after, BYTES(".")) &&
                     take_base64(&after, "-_") >= JWT_PART_MIN;
    return is_signed ? SHAPE_BIT(shape) : 0;
}

/* Every TLS library holds the label, so a line of the key must follow it. */
static unsigned match_pem(struct span before, struct span after)
{
    if (!ends_with(before, BYTES("PRIVATE KEY-")) || !take(&after, BYTES("----")) ||
        !span_contains(last_of(before, PEM_LABEL_MAX), BYTES("-----BEGIN ")))
        return 0;
    struct span rest = span_take(&after, PEM_HEADERS_MAX);
    while (rest.size > 0 && rest.data[0] != '\0' && !starts_with(rest, BYTES("-----"))) {
        size_t size = take_base64(&rest, "+/");
        if (size >= PEM_LINE_MIN)
            return SHAPE_BIT(SHAPE_PEM_KEY);
        if (size == 0)
            span_take(&rest, 1);
    }
    return 0;
}

/* Its length takes one byte, or one or two more. */
static bool ends_with_sequence_header(struct span bytes)
{
    return starts_with(last_of(bytes, 2), BYTES("\x30")) ||
           starts_with(last_of(bytes, 3), BYTES("\x30\x81")) ||
           starts_with(last_of(bytes, 4), BYTES("\x30\x82"));
}

/* Each format is a SEQUENCE that opens with a one-byte INTEGER, its version: the anchor. */
static unsigned match_der(struct span before, struct span after)
{
    static const struct {
        const char *bytes;
        size_t size;
    } openings[] = {
        {"\x00\x02\x81\x81\x00", 5},                 /* PKCS #1, 1024 bits */
        {"\x00\x02\x82\x01", 4},                     /* PKCS #1, 2048 and 3072 bits */
        {"\x00\x02\x82\x02", 4},                     /* PKCS #1, 4096 bits */
        {"\x01\x04\x20", 3},                         /* SEC 1, P-256; also inside PKCS #8 */
        {"\x01\x04\x30", 3},                         /* SEC 1, P-384 */
        {"\x01\x04\x42", 3},                         /* SEC 1, P-521 */
        {"\x00\x30\x05\x06\x03\x2b\x65", 7},         /* PKCS #8, Ed25519 and its kin */
        {"\x00\x30\x0d\x06\x09\x2a\x86\x48\x86", 9}, /* PKCS #8, RSA */
    };

    if (!ends_with_sequence_header(span_take(&before, before.size - 2)))
        return 0;
    for (size_t i = 0; i < COUNT(openings); i++) {
        if (take(&after, span_of(openings[i].bytes, openings[i].size)))
            return after.size >= DER_BODY_MIN ? SHAPE_BIT(SHAPE_DER_KEY) : 0;
    }
    return 0;
}

static unsigned match_at(struct span bytes, size_t offset)
{
    struct span before = span_take(&bytes, offset + 2);

    switch (before.data[offset] << 8 | before.data[offset + 1]) {
    case '1' << 8 | '_':
        return match_token(before, bytes);
    case 'y' << 8 | 'J':
        return match_jwt(before, bytes);
    case 'Y' << 8 | '-':
        return match_pem(before, bytes);
    default:
        return 0;
    }
}

typedef uint8_t block __attribute__((vector_size(16)));
typedef uint64_t block_halves __attribute__((vector_size(16)));

/* Nearly all of a file holds no anchor, and this passes over it at the speed of memory. */
static bool has_anchor(const uint8_t at[sizeof(block) + 1])
{
    block first;
    block second;

    memcpy(&first, at, sizeof(block));
    memcpy(&second, at + 1, sizeof(block));
    block_halves hits =
        (block_halves)(((first == '1') & (second == '_')) | ((first == 'y') & (second == 'J')) |
                       ((first == 'Y') & (second == '-')));
    return (hits[0] | hits[1]) != 0;
}

static unsigned find_der(struct span bytes)
{
    for (size_t offset = 0; offset + 2 <= bytes.size; offset++) {
        if (bytes.data[offset] != 0x02 || bytes.data[offset + 1] != 0x01)
            continue;
        struct span after = bytes;
        struct span before = span_take(&after, offset + 2);
        if (match_der(before, after) != 0)
            return SHAPE_BIT(SHAPE_DER_KEY);
    }
    return 0;
}

unsigned shapes_find(struct span bytes, bool with_der)
{
    unsigned found = with_der ? find_der(bytes) : 0;

    /* An anchor in the last block has too little after it to be a credential. */
    for (size_t start = 0; start + sizeof(block) < bytes.size; start += sizeof(block)) {
        if (!has_anchor(&bytes.data[start]))
            continue;
        for (size_t i = 0; i < sizeof(block); i++)
            found |= match_at(bytes, start + i);
    }
    return found;
}

static void append_padded(struct buffer *out, struct span opening)
{
    buffer_append(out, opening);
    for (int i = 0; i < TOKEN_BODY_SIZE; i++)
        buffer_append(out, BYTES("A"));
}

void shape_append_decoy(enum shape shape, struct buffer *out)
{
    if (shapes[shape].prefix != NULL) {
        append_padded(out, span_of_text(shapes[shape].prefix));
    } else if (shape == SHAPE_PEM_KEY) {
        append_padded(out, BYTES("-----BEGIN PRIVATE KEY-----\n"));
    } else if (shape == SHAPE_DER_KEY) {
        buffer_append(out, BYTES("\x30\x77\x02"));
        append_padded(out, BYTES("\x01\x01\x04\x20"));
    } else {
        append_padded(out, BYTES("eyJ"));
        append_padded(out, shape == SHAPE_JWT ? BYTES(".eyJ") : BYTES("." POD_CLAIMS));
        append_padded(out, BYTES("."));
    }
    buffer_append(out, BYTES("\n"));
}
