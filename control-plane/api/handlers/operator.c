/* What only the operator may do: see every tenant's cells, and write one off. */
#include <string.h>

#include "control-plane/api/routes.h"
#include "control-plane/api/views.h"
#include "control-plane/pool/leases.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000

static json_t *view_whole_cell(struct fleet *fleet, const struct cell *cell)
{
    const struct member members[] = {
        {"tenant", json_string(cell->identity.tenant)},
        {"pool", json_text_or_null(cell->pool)},
        {"provider", json_string(cell->provider)},
        {"write_off", json_text_or_null(cell->write_off)},
    };
    json_t *view = view_cell(fleet, cell);

    json_object_update_new(view, view_status(cell));
    json_object_update_new(view, object_of(members, COUNT(members)));
    return view;
}

static RESULT read_filter(struct request *request, struct cell *filter, int64_t *limit)
{
    static const char *const known[] = {"tenant", "pool", "phase", "before", "limit", NULL};
    struct fields query = request_query(request);

    fields_allow_only(&query, known);
    TEXT_COPY(filter->identity.tenant, field_identifier(&query, "tenant", OPTIONAL));
    TEXT_COPY(filter->pool, field_identifier(&query, "pool", OPTIONAL));
    if (field_is_given(&query, "phase")) {
        size_t choice = field_choice(&query, "phase", &phase_names[PHASE_PROVISIONING]);
        filter->phase = (enum phase)(PHASE_PROVISIONING + choice);
    }
    filter->seq = field_integer(&query, "before", 1, INT64_MAX, INT64_MAX);
    *limit = field_integer(&query, "limit", 1, PAGE_MAX, PAGE_DEFAULT);
    return request_check(request);
}

result handle_list_cells(struct request *request)
{
    SCOPED(json_drop) json_t *cells = json_array();
    struct cell filter = {0};
    int64_t limit = 0;
    bool has_more = true;

    TRY(read_filter(request, &filter, &limit));
    for (int64_t count = 0; count < limit; count++) {
        struct cell cell = {0};
        result found = store_cell_before(request->context->store, &filter, &cell);
        has_more = found.code != ERR_NOT_FOUND;
        if (!has_more)
            break;
        TRY(found);
        json_array_append_new(cells, view_whole_cell(request->context->fleet, &cell));
        filter.seq = cell.seq;
    }
    json_t *next = has_more ? json_integer(filter.seq) : json_null();
    reply(request, 200, json_pack("{sO so}", "cells", cells, "next_before", next));
    return OK;
}

static void reply_cell(struct request *request, const struct cell *cell)
{
    reply(request, 200, json_pack("{so}", "cell", view_whole_cell(request->context->fleet, cell)));
}

result handle_show_cell(struct request *request)
{
    struct cell cell = {0};

    TRY(store_cell(request->context->store, request->cell_id, &cell));
    reply_cell(request, &cell);
    return OK;
}

result handle_write_off(struct request *request)
{
    static const char *const known[] = {"reason", NULL};
    struct fields in = request_body(request);
    struct cell cell = {0};

    fields_allow_only(&in, known);
    const char *reason = field_text(&in, "reason", REQUIRED);
    if (reason != NULL && (reason[0] == '\0' || strlen(reason) >= NOTE_SIZE))
        field_reject(&in, "reason", "must be 1 to 512 bytes");
    TRY(request_check(request));

    TRY(cell_write_off(request->context->fleet, request->cell_id, reason, &cell));
    reply_cell(request, &cell);
    return OK;
}
