/* What no claim and command can do without: a durable commit, a spawn and four round trips. */
#include <unistd.h>

#include "tests/bench/timer/database.h"
#include "tests/bench/timer/http.h"
#include "tests/bench/timer/jobs.h"
#include "tests/bench/timer/process.h"
#include "tests/bench/timer/stopwatch.h"

#define ROUND_TRIPS 4

static sqlite3 *db;
static sqlite3_stmt *change;
static int to_echo = -1;

static bool pass_byte(int fd)
{
    char byte = 0;
    return write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1;
}

/* It ends when the timer does, since the connection then closes. */
static _Noreturn void echo(int listener)
{
    char byte = 0;
    int peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    close(to_echo);
    bool is_open = read(peer, &byte, 1) == 1;
    while (is_open)
        is_open = pass_byte(peer);
    _exit(0);
}

static RESULT start_echo(void)
{
    SCOPED(fd_drop) int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct address address = {
        .ipv4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)},
        .size = sizeof(struct sockaddr_in),
    };

    if (listener < 0 || bind(listener, &address.any, address.size) != 0 ||
        listen(listener, 1) != 0 || getsockname(listener, &address.any, &address.size) != 0)
        return fail_system("cannot listen on loopback");
    TRY(tcp_connect(&address, &to_echo));
    pid_t pid = fork();
    if (pid == 0)
        echo(listener);
    return pid > 0 ? OK : fail_system("cannot start the echo");
}

static RESULT set_up(void)
{
    TRY(start_echo());
    TRY(database_create("floor.db", "CREATE TABLE counter AS SELECT 0 AS value", &db));
    return database_prepare(db, "UPDATE counter SET value = value + 1", &change);
}

/* Times each part once. */
result job_floor(const json_t *job, json_t **report)
{
    (void)job;
    if (db == NULL)
        TRY(set_up());

    int64_t mark = stopwatch_now();
    TRY(database_change(change));
    json_int_t commit = stopwatch_lap(&mark);

    TRY(process_run((char *[]){"/bin/true", NULL}));
    json_int_t spawn = stopwatch_lap(&mark);

    for (int i = 0; i < ROUND_TRIPS; i++) {
        if (!pass_byte(to_echo))
            return fail_system("the echo did not answer");
    }
    json_int_t trips = stopwatch_lap(&mark);

    *report = json_pack("{sI sI sI}", "commit", commit, "spawn", spawn, "round trips", trips);
    return OK;
}
