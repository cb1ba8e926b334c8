/* Answers, whole or streamed. None leaves while the store has writes that are not durable. */
#include <string.h>

#include "control-plane/api/http.h"

#define STREAM_BLOCK (64 * KIB)

static void write_answer(struct request *request, unsigned status, const json_t *body)
{
    request->status = status;
    if (request->stream == STREAM_NONE)
        request->content_type = "application/json";
    json_write(&request->output, body);
    buffer_append(&request->output, span_of_text("\n"));
}

static json_t *error_body(struct request *request, const char *code, const char *message)
{
    TEXT_COPY(request->error_code, code);
    return json_pack("{sb ss so}", "ok", false, "code", code, "message",
                     json_lossy(span_of_text(message)));
}

static void finish(struct request *request)
{
    REQUIRE(!request->is_answered);
    request->is_answered = true;
    request_stop_job(request);
    request_count_bytes(request, request->output.size);

    /* Only those who have authenticated can have been told anything from the store. */
    request->is_held = request->stream == STREAM_NONE && request->caller.role > ROLE_ANYONE &&
                       !request->skips_commit && store_is_dirty(request->context->store);
    if (request->is_held)
        LIST_INSERT_HEAD(&request->api->held, request, in_held);
    else
        request_resume(request);
}

static void answer(struct request *request, unsigned status, json_t *body)
{
    if (request->stream == STREAM_BYTES)
        request->is_stream_broken = status != MHD_HTTP_OK;
    else
        write_answer(request, status, body);
    json_decref(body);
    finish(request);
}

void reply_document(struct request *request, const char *content_type, struct span bytes)
{
    request->status = MHD_HTTP_OK;
    request->content_type = content_type;
    buffer_append(&request->output, bytes);
    finish(request);
}

void api_committed(struct api *api, result outcome)
{
    while (!LIST_EMPTY(&api->held)) {
        struct request *request = LIST_FIRST(&api->held);
        LIST_REMOVE(request, in_held);
        request->is_held = false;
        if (failed(outcome)) {
            SCOPED(json_drop) json_t *body = error_body(request, "unavailable", outcome.what);
            buffer_drop(&request->output);
            write_answer(request, MHD_HTTP_SERVICE_UNAVAILABLE, body);
        }
        request_resume(request);
    }
}

static json_t *success_body(json_t *body)
{
    json_t *whole = json_pack("{sb}", "ok", true);
    json_object_update_new(whole, body);
    return whole;
}

void reply(struct request *request, unsigned status, json_t *body)
{
    answer(request, status, success_body(body));
}

static void fill_from_transcript(struct request *request)
{
    while (request->transcript != NULL && request->output.size < STREAM_BLOCK)
        transcript_continue(&request->transcript, &request->output);
}

/* One that does not fit a block is made as its caller reads it. */
void reply_transcript(struct request *request, json_t *body, struct buffer out,
                      struct buffer errors)
{
    SCOPED(json_drop) json_t *whole = success_body(body);

    request->status = MHD_HTTP_OK;
    request->transcript = transcript_new(whole, out, errors);
    fill_from_transcript(request);
    if (request->stream == STREAM_NONE) {
        request->content_type = "application/json";
        request->stream = request->transcript != NULL ? STREAM_JSON : STREAM_NONE;
    }
    finish(request);
}

void reply_error_with(struct request *request, unsigned status, const char *code,
                      const char *message, json_t *more)
{
    json_t *body = error_body(request, code, message);
    json_object_update_new(body, more);
    answer(request, status, body);
}

void reply_error(struct request *request, unsigned status, const char *code, const char *message)
{
    answer(request, status, error_body(request, code, message));
}

void reply_failure(struct request *request, result failure)
{
    static const struct {
        unsigned status;
        const char *code;
    } answers[] = {
        [ERR_SYSTEM] = {500, "internal_error"},       [ERR_INVALID] = {400, "bad_request"},
        [ERR_TOO_LARGE] = {413, "payload_too_large"}, [ERR_PROTOCOL] = {400, "invalid_request"},
        [ERR_DENIED] = {403, "authorization_denied"}, [ERR_NOT_FOUND] = {404, "not_found"},
        [ERR_CONFLICT] = {409, "conflict"},           [ERR_BUSY] = {429, "too_many_requests"},
        [ERR_UNAVAILABLE] = {503, "unavailable"},
    };

    REQUIRE(failed(failure));
    if (request->fault.kind == FAULT_SHAPE)
        reply_error(request, 422, "invalid_request", request->fault.message);
    else if (request->fault.kind == FAULT_VALUE)
        reply_error(request, 400, "bad_request", request->fault.message);
    else
        reply_error(request, answers[failure.code].status, answers[failure.code].code,
                    failure.what);
}

void reply_piece(struct request *request, enum stream_format format, struct span bytes)
{
    request->stream = format;
    request->content_type =
        format == STREAM_LINES ? "application/x-ndjson" : "application/octet-stream";
    buffer_append(&request->output, bytes);
    request_resume(request);
}

static ssize_t read_stream(void *context, uint64_t position, char *to, size_t capacity)
{
    struct request *request = context;
    (void)position;

    if (request->is_gone || request->is_stream_broken)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    fill_from_transcript(request);
    struct span pending = buffer_span(&request->output);
    if (pending.size == 0 && request->is_answered)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (pending.size == 0) {
        request_suspend(request);
        return 0;
    }

    struct span piece = span_take(&pending, capacity);
    memcpy(to, piece.data, piece.size);
    buffer_consume(&request->output, piece.size);
    if (pending.size < STREAM_BLOCK && request->job != NULL)
        request->job->drained(request);
    return (ssize_t)piece.size;
}

/* The request, and so its output, outlives the response. It is wiped when the request is freed. */
static struct MHD_Response *make_response(struct request *request)
{
    if (request->stream != STREAM_NONE)
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream,
                                                 request, NULL);
    struct span body = buffer_span(&request->output);
    return MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
}

static void add_headers(const struct request *request, struct MHD_Response *response)
{
    MHD_add_response_header(response, "Content-Type", request->content_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Request-Id", request->id);
    if (request->sent_status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (request->sent_status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", request->allowed_methods);
    if (request->api->is_closing)
        MHD_add_response_header(response, "Connection", "close");
}

enum MHD_Result reply_send(struct request *request)
{
    if (request->stream == STREAM_NONE && (!request->is_answered || request->is_held)) {
        request_suspend(request);
        return MHD_YES;
    }
    unsigned status = request->stream == STREAM_NONE ? request->status : MHD_HTTP_OK;
    struct MHD_Response *response = make_response(request);
    if (response == NULL)
        return MHD_NO;

    request->sent_status = status;
    add_headers(request, response);
    enum MHD_Result queued = MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
    return queued;
}
