#include "control-plane/store/store.h"

#include <inttypes.h>
#include <stdlib.h>

#include "control-plane/common/formats.h"
#include "control-plane/store/query.h"
#include "control-plane/store/schema.h"

static const struct column installation_columns[] = {
    {"id", COLUMN_TEXT, MEMBER(installation, id)},
    {"boot_id", COLUMN_TEXT, MEMBER(installation, boot_id)},
    {"clock_base", COLUMN_NUMBER, MEMBER(installation, clock_base)},
    {"clock_lead", COLUMN_NUMBER, MEMBER(installation, clock_lead)},
    {"clock_floor", COLUMN_NUMBER, MEMBER(installation, clock_floor)},
    {0},
};

static bool run(struct store *store, const char *sql)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool read_number(struct store *store, const char *sql, int64_t *number)
{
    sqlite3_stmt *statement = NULL;
    bool found = sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL) == SQLITE_OK &&
                 sqlite3_step(statement) == SQLITE_ROW;
    *number = found ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return found;
}

static RESULT sqlite_problem(struct store *store, const char *path, struct problem *problem)
{
    return complain(problem, ERR_UNAVAILABLE, "%s: %s", path, sqlite3_errmsg(store->db));
}

/* Only reads, so that a file which is refused is also left as it was. */
static RESULT read_version(struct store *store, const char *path, size_t *version,
                           struct problem *problem)
{
    int64_t application = 0;
    int64_t tables = 0;
    int64_t found = 0;

    if (!read_number(store, "PRAGMA application_id", &application) ||
        !read_number(store, "SELECT count(*) FROM sqlite_schema", &tables) ||
        !read_number(store, "PRAGMA user_version", &found))
        return sqlite_problem(store, path, problem);
    bool is_blank = application == 0 && tables == 0 && found == 0;
    if ((!is_blank && application != SCHEMA_APPLICATION_ID) || found < 0)
        return complain(problem, ERR_INVALID, "%s: not an Ampoule database", path);
    if ((size_t)found > schema_version)
        return complain(problem, ERR_INVALID,
                        "%s: its schema version is %" PRId64 ", newer than the %zu that this "
                        "Ampoule knows; run the newer Ampoule that wrote it",
                        path, found, schema_version);
    *version = (size_t)found;
    return OK;
}

static bool name_installation(struct store *store)
{
    char id[UUID_SIZE];
    uuid_generate(id);
    SCOPED(text_drop) char *sql = NULL;
    sql = text_format("INSERT INTO installation (id, clock_base) VALUES ('%s', 0)", id);
    return run(store, sql);
}

/* All or nothing: a failure leaves the transaction open, and closing the database ends it. */
static bool migrate(struct store *store, size_t version)
{
    SCOPED(text_drop) char *stamp = NULL;
    stamp = text_format("PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT",
                        SCHEMA_APPLICATION_ID, schema_version);

    if (!run(store, "BEGIN IMMEDIATE"))
        return false;
    for (size_t next = version; next < schema_version; next++) {
        if (!run(store, schema_migrations[next]))
            return false;
    }
    return (version > 0 || name_installation(store)) && run(store, stamp);
}

static RESULT make_durable(struct store *store, const char *path, struct problem *problem)
{
    int64_t in_wal_mode = 0;

    if (!run(store, "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL") ||
        !read_number(store, "SELECT journal_mode = 'wal' FROM pragma_journal_mode", &in_wal_mode))
        return sqlite_problem(store, path, problem);
    if (!in_wal_mode)
        return complain(problem, ERR_UNAVAILABLE, "%s: its file system cannot hold a WAL", path);
    return OK;
}

result store_open(const char *path, struct store **opened, struct problem *problem)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    SCOPED(store_drop) struct store *store = allocate(sizeof(*store));
    size_t version = 0;

    /* Statement journals stay in memory, so that the store needs no folder but its own. */
    if (sqlite3_open_v2(path, &store->db, flags, NULL) != SQLITE_OK ||
        !run(store, "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF"))
        return sqlite_problem(store, path, problem);
    TRY(read_version(store, path, &version, problem));
    TRY(make_durable(store, path, problem));
    if (version < schema_version && !migrate(store, version))
        return sqlite_problem(store, path, problem);

    *opened = store;
    store = NULL;
    return OK;
}

void store_drop(struct store **store)
{
    if (*store == NULL)
        return;
    for (size_t i = 0; i < QUERIES_MAX; i++)
        sqlite3_finalize((*store)->prepared[i].statement);
    sqlite3_close((*store)->db);
    free(*store);
    *store = NULL;
}

bool store_is_dirty(const struct store *store)
{
    return store->in_transaction || store->broken;
}

result store_commit(struct store *store)
{
    result outcome = OK;

    if (store->broken || (store->in_transaction && !run(store, "COMMIT")))
        outcome = query_break(store);
    store->in_transaction = false;
    /* If even the rollback fails, stay broken: the abandoned writes must not be read. */
    store->broken = !sqlite3_get_autocommit(store->db) && !run(store, "ROLLBACK");
    return outcome;
}

result store_installation(struct store *store, struct installation *installation)
{
    static const struct query query = {
        installation_columns,
        "SELECT id, boot_id, clock_base, clock_lead,"
        " (SELECT max(changed_steady) FROM cells INDEXED BY cells_due WHERE deadline IS NOT NULL)"
        " AS clock_floor FROM installation",
    };
    return query_read(store, &query, installation);
}

result store_installation_save(struct store *store, const struct installation *installation)
{
    static const struct query query = {
        installation_columns,
        "UPDATE installation SET boot_id = :boot_id, clock_base = :clock_base,"
        " clock_lead = :clock_lead",
    };
    return query_write(store, &query, installation);
}

result store_probe(struct store *store)
{
    static const struct query query = {installation_columns,
                                       "UPDATE installation SET probes = probes + 1"};
    return query_write(store, &query, NULL);
}
