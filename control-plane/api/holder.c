#include "control-plane/api/holder.h"

#include "control-plane/pool/leases.h"

result holder_check(struct request *request, struct cell *cell, struct secret **attestation)
{
    const char *header = request_header(request, "Lease-Attestation");

    if (header == NULL) {
        request->fault = (struct fault){FAULT_SHAPE, "the Lease-Attestation header is missing"};
        return request_check(request);
    }
    TRY(lease_load(request->context->fleet, request->caller.tenant, request->lease_id, cell));
    request_note_cell(request, cell);
    *attestation = secret_new(span_of_text(header));
    return lease_check_attestation(cell, *attestation);
}

void holder_refuse(struct request *request, const struct cell *cell)
{
    bool was_lost = cell_was_lost(cell);
    SCOPED(text_drop) char *message = NULL;

    message = text_format("%s: %s%s%s", was_lost ? "the cell was lost" : "the lease has ended",
                          cell->reason, cell->detail[0] != '\0' ? ": " : "", cell->detail);
    reply_error_with(request, 409, was_lost ? "cell_lost" : "conflict", message,
                     json_pack("{ss}", "reason", cell->reason));
}
