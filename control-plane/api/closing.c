/* The API's part of a shutdown: it takes nothing new, and no caller is left guessing. */
#include "control-plane/api/http.h"

static RESULT shutting_down(void)
{
    return fail(ERR_UNAVAILABLE, "the control plane is shutting down");
}

result request_may_start(const struct request *request)
{
    return request->api->is_closing ? shutting_down() : OK;
}

/* An answer that has begun can only be cut off, which api_drop does. */
static void refuse(struct request *request)
{
    if (request->has_begun && !request->is_answered && request->stream == STREAM_NONE)
        reply_failure(request, shutting_down());
}

void api_close(struct api *api)
{
    struct request *request = NULL;
    int listen_fd = MHD_quiesce_daemon(api->daemon);

    fd_drop(&listen_fd);
    api->is_closing = true;
    LIST_FOREACH (request, &api->requests, in_all) {
        if (request->job != NULL && !request->job->is_in_cell)
            refuse(request);
    }
}

bool api_is_idle(const struct api *api)
{
    return LIST_EMPTY(&api->requests);
}

void api_refuse_all(struct api *api)
{
    struct request *request = NULL;

    api->is_closing = true;
    LIST_FOREACH (request, &api->requests, in_all)
        refuse(request);
}
