/*
 * Each tenant's share of what requests can hold for long: connections that wait, and memory. A
 * tenant that has used its share is refused, and the others do not notice.
 */
#include <stdlib.h>

#include "control-plane/api/http.h"

#define SHARE_BYTES (512 * MIB)

/* So little is never refused, and a tenant can always release a lease. */
#define UNCOUNTED_BYTES (16 * KIB)

struct share {
    char tenant[NAME_SIZE];
    size_t users; /* the requests that point here */
    size_t waiting;
    size_t claims; /* among those that wait */
    size_t bytes;
};

static struct share *share_of(struct request *request)
{
    struct index *shares = &request->api->shares;

    if (request->share != NULL)
        return request->share;
    request->share = index_find(shares, request->caller.tenant);
    if (request->share == NULL) {
        request->share = allocate(sizeof(*request->share));
        TEXT_COPY(request->share->tenant, request->caller.tenant);
        index_add(shares, request->share);
    }
    request->share->users++;
    return request->share;
}

/* A quarter of the connections stay free for requests that are answered at once. */
static size_t waiting_max(const struct api *api)
{
    size_t each = api->connections.max / 4 * 3 / fleet_config(api->context.fleet)->tenant_count;
    return each > 2 ? each : 2;
}

result request_may_wait(struct request *request, enum wait_kind kind)
{
    struct share *share = share_of(request);
    size_t max = waiting_max(request->api);

    /* Claims get half, or they could keep out the very commands that would free a cell. */
    if (share->waiting >= max || (kind == WAIT_FOR_CELL && share->claims >= max / 2))
        return fail(ERR_BUSY, "this tenant has too many requests waiting");
    request->is_counted_waiting = true;
    request->is_counted_claim = kind == WAIT_FOR_CELL;
    share->waiting++;
    share->claims += request->is_counted_claim;
    connection_set_deadline(request->connection, false);
    return OK;
}

void request_count_bytes(struct request *request, size_t size)
{
    share_of(request)->bytes += size;
    request->counted_bytes += size;
}

result request_reserve_bytes(struct request *request, size_t size)
{
    if (request->counted_bytes + size > UNCOUNTED_BYTES &&
        share_of(request)->bytes + size > SHARE_BYTES)
        return fail(ERR_BUSY, "this tenant's requests and answers hold too much memory");
    request_count_bytes(request, size);
    return OK;
}

void shares_give_back(struct request *request)
{
    struct share *share = request->share;

    if (share == NULL)
        return;
    share->waiting -= request->is_counted_waiting;
    share->claims -= request->is_counted_claim;
    share->bytes -= request->counted_bytes;
    if (--share->users == 0) {
        index_remove(&request->api->shares, share);
        free(share);
    }
}
