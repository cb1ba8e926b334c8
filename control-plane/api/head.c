#include "control-plane/api/head.h"

#include <stdlib.h>
#include <string.h>

#define LINE_END_SIZE 2
#define SCHEME "Bearer "
#define BLANKS " \t"
#define NAME_CHARACTERS \
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

struct tally {
    int framings;
    int tokens;
    int attestations;
    bool has_unknown_encoding;
    bool has_malformed_line;
    bool has_gap;
    const char *end; /* of the last line so far */
};

static const char *end_of(const char *text)
{
    return text + strlen(text);
}

/* A folded line is caught too, because before 1.0 libmicrohttpd appends it to the name. */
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
        return MHD_NO;
    }
    tally->has_gap |= name > tally->end + LINE_END_SIZE;
    tally->end = end_of(value);

    if (strcasecmp(name, "Transfer-Encoding") == 0) {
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
 * Before 1.0, libmicrohttpd lets a raw NUL cut a word or a value short, so that "?path=a\0b" names
 * the file "a", and takes a line that starts with a NUL or a colon for the end of the head. It
 * splits the head in place, so whatever it has passed over shows as a gap between the pieces.
 */
static bool is_all_seen(struct MHD_Connection *connection, const struct request_line *line,
                        const struct tally *tally)
{
    if (MHD_VERSION >= 0x01000000)
        return true;
    const union MHD_ConnectionInfo *head =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    const char *after_method = end_of(line->method) + 1;

    return line->uri_end != NULL && line->uri_end + 1 == line->version &&
           after_method + strspn(after_method, " ") == line->path && !tally->has_gap &&
           head != NULL && line->method + head->header_size <= tally->end + 2 * LINE_END_SIZE;
}

result head_check(struct MHD_Connection *connection, const struct request_line *line)
{
    struct tally tally = {.end = end_of(line->version)};

    /* Over HTTP/1.0 a download that is cut off would look complete. */
    if (text_equal(line->version, MHD_HTTP_VERSION_1_0))
        return fail(ERR_PROTOCOL, "use HTTP/1.1");
    MHD_get_connection_values(connection, MHD_HEADER_KIND, count_header, &tally);
    if (tally.has_malformed_line)
        return fail(ERR_PROTOCOL, "a header is folded, or holds a character that it may not");
    if (!is_all_seen(connection, line, &tally))
        return fail(ERR_PROTOCOL, "the head holds a NUL, or a header with no name");
    if (tally.framings > 1 || tally.has_unknown_encoding)
        return fail(ERR_PROTOCOL, "use one Content-Length, or else chunked encoding");
    if (tally.tokens > 1 || tally.attestations > 1)
        return fail(ERR_PROTOCOL, "Authorization and Lease-Attestation may each be given once");
    return OK;
}

static const char *value_of(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

struct secret *head_bearer_token(struct MHD_Connection *connection)
{
    const char *header = value_of(connection, "Authorization");

    if (header == NULL || strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
        return NULL;

    /* HTTP allows blanks on either side, and no token holds one. */
    const char *token = header + strlen(SCHEME) + strspn(header + strlen(SCHEME), BLANKS);
    size_t size = strcspn(token, BLANKS);
    bool is_last_word = token[size + strspn(token + size, BLANKS)] == '\0';
    return is_last_word ? secret_new(span_of(token, size)) : NULL;
}

size_t head_declared_length(struct MHD_Connection *connection)
{
    const char *length = value_of(connection, "Content-Length");
    return length != NULL ? strtoull(length, NULL, 10) : 0;
}

bool head_says_json(struct MHD_Connection *connection)
{
    static const char json[] = "application/json";
    const char *type = value_of(connection, "Content-Type");

    return type != NULL && strcspn(type, ";" BLANKS) == strlen(json) &&
           strncasecmp(type, json, strlen(json)) == 0;
}

/* Keys whose values stay text even when they look like numbers. */
static bool is_text_key(const char *key)
{
    return text_equal(key, "path") || text_equal(key, "mode") || text_equal(key, "tenant") ||
           text_equal(key, "pool");
}

/* Only numbers and flags are typed, or "null" would pass for a key that was left out. */
static json_t *query_value(const char *key, struct span text)
{
    SCOPED(json_drop) json_t *typed = NULL;
    bool is_typed = !is_text_key(key) && !failed(json_read(text, 0, &typed));

    if (is_typed && (json_is_number(typed) || json_is_boolean(typed)))
        return json_incref(typed);
    return json_stringn((const char *)text.data, text.size);
}

static enum MHD_Result add_to_query(void *context, enum MHD_ValueKind kind, const char *key,
                                    size_t key_size, const char *text, size_t text_size)
{
    json_t **query = context;
    struct span value = text != NULL ? span_of(text, text_size) : span_of_text("");
    json_t *typed = query_value(key, value);
    (void)kind;

    bool is_new = strlen(key) == key_size && json_object_get(*query, key) == NULL;
    if (json_object_set_new(*query, key, typed) == 0 && is_new)
        return MHD_YES;
    json_drop(query);
    return MHD_NO;
}

result head_read_query(struct MHD_Connection *connection, json_t **query)
{
    *query = json_object();
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_to_query, query);
    if (*query == NULL)
        return fail(ERR_PROTOCOL, "the query repeats a key, or is not valid UTF-8");
    return OK;
}
