#include "control-plane/api/head.h"

#include <string.h>

#include "shared/base.h"

#define NAME_CHARACTERS \
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

struct tally {
    int framings;
    int tokens;
    int attestations;
    bool has_unknown_encoding;
    bool has_malformed_line;
};

/* A folded line is caught too, because libmicrohttpd appends it to the name. */
static bool is_well_formed(const char *name, const char *value)
{
    return name[0] != '\0' && name[strspn(name, NAME_CHARACTERS)] == '\0' && value != NULL &&
           strpbrk(value, "\r\n") == NULL;
}

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct tally *tally = context;
    (void)kind;

    if (!is_well_formed(name, value)) {
        tally->has_malformed_line = true;
    } else if (strcasecmp(name, "Transfer-Encoding") == 0) {
        tally->framings++;
        tally->has_unknown_encoding |= strcasecmp(value, "chunked") != 0;
    } else if (strcasecmp(name, "Content-Length") == 0) {
        tally->framings++;
    } else if (strcasecmp(name, "Authorization") == 0) {
        tally->tokens++;
    } else if (strcasecmp(name, "Lease-Attestation") == 0) {
        tally->attestations++;
    }
    return MHD_YES;
}

/*
 * Before 1.0, libmicrohttpd lets a raw NUL cut the URI short, so that "?path=a\0b" names the file
 * "a". It splits the request line in place, so a whole URI ends just before the version.
 */
static bool is_uri_whole(const char *uri_end, const char *version)
{
    return MHD_VERSION >= 0x01000000 || (uri_end != NULL && uri_end + 1 == version);
}

result head_check(struct MHD_Connection *connection, const char *uri_end, const char *version)
{
    struct tally tally = {0};

    /* Over HTTP/1.0 a download that is cut off would look complete. */
    if (text_equal(version, MHD_HTTP_VERSION_1_0))
        return fail(ERR_PROTOCOL, "use HTTP/1.1");
    if (!is_uri_whole(uri_end, version))
        return fail(ERR_PROTOCOL, "the request line holds a NUL");
    MHD_get_connection_values(connection, MHD_HEADER_KIND, count_header, &tally);
    if (tally.has_malformed_line)
        return fail(ERR_PROTOCOL, "a header is folded, or holds a character that it may not");
    if (tally.framings > 1 || tally.has_unknown_encoding)
        return fail(ERR_PROTOCOL, "use one Content-Length, or else chunked encoding");
    if (tally.tokens > 1 || tally.attestations > 1)
        return fail(ERR_PROTOCOL, "Authorization and Lease-Attestation may each be given once");
    return OK;
}
