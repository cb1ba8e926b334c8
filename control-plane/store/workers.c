#include "control-plane/store/workers.h"

#include "control-plane/store/query.h"

static const struct column columns[] = {
    {"id", COLUMN_TEXT, MEMBER(worker, id)},
    {"tenant", COLUMN_TEXT, MEMBER(worker, tenant)},
    {"name", COLUMN_TEXT, MEMBER(worker, name)},
    {"provider", COLUMN_TEXT, MEMBER(worker, provider)},
    {"token_digest", COLUMN_TEXT, MEMBER(worker, token_digest)},
    {"capabilities", COLUMN_JSON, .offset = offsetof(struct worker, capabilities)},
    {"labels", COLUMN_JSON, .offset = offsetof(struct worker, labels)},
    {"max_concurrent_jobs", COLUMN_NUMBER, MEMBER(worker, max_concurrent_jobs)},
    {"registered_at", COLUMN_NUMBER, MEMBER(worker, registered_at)},
    {"last_heartbeat_at", COLUMN_OPTIONAL, MEMBER(worker, last_heartbeat_at)},
    {0},
};

void worker_drop(struct worker *worker)
{
    json_drop(&worker->capabilities);
    json_drop(&worker->labels);
}

result store_worker_by_token(struct store *store, const char *token_digest, struct worker *worker)
{
    static const struct query query = {columns,
                                       "SELECT * FROM workers WHERE token_digest = :token_digest"};
    TEXT_COPY(worker->token_digest, token_digest);
    return query_read(store, &query, worker);
}

result store_worker_id(struct store *store, struct worker *worker)
{
    static const struct query query = {
        columns,
        "SELECT id FROM workers WHERE tenant = :tenant AND name = :name AND provider = :provider",
    };
    return query_read(store, &query, worker);
}

result store_worker_save(struct store *store, const struct worker *worker)
{
    static const struct query query = {
        columns,
        "REPLACE INTO workers (id, tenant, name, provider, token_digest, capabilities, labels,"
        " max_concurrent_jobs, registered_at, last_heartbeat_at)"
        " VALUES (:id, :tenant, :name, :provider, :token_digest, :capabilities, :labels,"
        " :max_concurrent_jobs, :registered_at, :last_heartbeat_at)",
    };
    return query_write(store, &query, worker);
}
