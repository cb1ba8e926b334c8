#include "control-plane/store/fences.h"

#include "control-plane/store/query.h"

static const struct column columns[] = {
    {"tenant", COLUMN_TEXT, MEMBER(fence, tenant)},
    {"claim_id", COLUMN_TEXT, MEMBER(fence, claim_id)},
    {"digest", COLUMN_TEXT, MEMBER(fence, digest)},
    {"lease_id", COLUMN_TEXT, MEMBER(fence, lease_id)},
    {"created_steady", COLUMN_NUMBER, MEMBER(fence, created_steady)},
    {"wait_deadline", COLUMN_OPTIONAL, MEMBER(fence, wait_deadline)},
    {0},
};

result store_fence(struct store *store, struct fence *fence)
{
    static const struct query query = {
        columns, "SELECT * FROM fences WHERE tenant = :tenant AND claim_id = :claim_id"};
    return query_read(store, &query, fence);
}

result store_fence_save(struct store *store, const struct fence *fence)
{
    static const struct query query = {
        columns,
        "INSERT INTO fences (tenant, claim_id, digest, lease_id, created_steady, wait_deadline)"
        " VALUES (:tenant, :claim_id, :digest, :lease_id, :created_steady, :wait_deadline)"
        " ON CONFLICT DO UPDATE"
        " SET digest = :digest, lease_id = :lease_id, wait_deadline = :wait_deadline",
    };
    return query_write(store, &query, fence);
}
