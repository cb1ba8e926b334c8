#include "tests/bench/timer/database.h"

#include "control-plane/store/store.h"

static RESULT check(int status, int wanted)
{
    return status == wanted ? OK : fail(ERR_UNAVAILABLE, sqlite3_errstr(status));
}

result database_run(sqlite3 *db, const char *sql)
{
    return check(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

/*
 * A sync costs more while the WAL file is growing, and that of a server in use is not. So it is
 * grown here to the size at which SQLite starts it over, lest the baseline be slow for that reason.
 */
static RESULT grow_wal(sqlite3 *db)
{
    SCOPED(text_drop) char *fill = NULL;

    fill =
        text_format("CREATE TABLE filler AS SELECT zeroblob(%d * page_size) FROM pragma_page_size",
                    STORE_WAL_PAGES);
    TRY(database_run(db, fill));
    return database_run(db, "PRAGMA wal_checkpoint(RESTART)");
}

result database_create(const char *path, const char *schema, sqlite3 **db)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;

    TRY(check(sqlite3_open_v2(path, db, flags, NULL), SQLITE_OK));
    TRY(database_run(*db, "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL"));
    TRY(check(sqlite3_wal_autocheckpoint(*db, STORE_WAL_PAGES), SQLITE_OK));
    TRY(database_run(*db, schema));
    return grow_wal(*db);
}

result database_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement)
{
    return check(sqlite3_prepare_v2(db, sql, -1, statement, NULL), SQLITE_OK);
}

result database_change(sqlite3_stmt *statement)
{
    int status = sqlite3_step(statement);

    sqlite3_reset(statement);
    TRY(check(status, SQLITE_DONE));
    if (sqlite3_changes(sqlite3_db_handle(statement)) != 1)
        return fail(ERR_CONFLICT, "a baseline's statement did not change one row");
    return OK;
}
