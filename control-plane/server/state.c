#include "control-plane/server/state.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "control-plane/backup/format.h"
#include "shared/util/file.h"

/* SQLite gives its WAL the mode of the database, which it would create readable by all. */
static RESULT make_private_file(const char *path)
{
    SCOPED(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 || errno == EEXIST ? OK : fail_system("cannot create");
}

static RESULT open_store(const char *database, struct state *state, struct problem *problem)
{
    TRY(complain_about(problem, database, make_private_file(database)));
    TRY(store_open(database, &state->store, problem));
    return complain_about(problem, database,
                          store_installation(state->store, &state->installation));
}

static RESULT load_keys(const char *folder, struct state *state, struct problem *problem)
{
    TRY(receipt_key_load(folder, &state->receipt_key, problem));
    return link_certificate_load(folder, &state->certificate, problem);
}

struct key_loading {
    const char *folder;
    struct state *state;
    result outcome;
    struct problem problem;
};

static void *load_keys_on_thread(void *argument)
{
    struct key_loading *keys = argument;

    keys->outcome = load_keys(keys->folder, keys->state, &keys->problem);
    return NULL;
}

/* A new store and new keys each take milliseconds to make, so both are made at once. */
static RESULT make_state(const char *folder, const char *database, struct state *state,
                         struct problem *problem)
{
    struct key_loading keys = {.folder = folder, .state = state};
    pthread_t loader = 0;

    errno = pthread_create(&loader, NULL, load_keys_on_thread, &keys);
    if (errno != 0)
        return complain_about(problem, "the control plane", fail_system("cannot start a thread"));
    const result opened = open_store(database, state, problem);
    REQUIRE(pthread_join(loader, NULL) == 0);
    TRY(opened);
    if (failed(keys.outcome))
        *problem = keys.problem;
    return keys.outcome;
}

result state_open(const char *folder, struct state *state, struct problem *problem)
{
    SCOPED(text_drop) char *database = text_format("%s/" STORE_FILE, folder);

    TRY(state_lock(folder, &state->lock_fd, problem));
    /* This is checked first, since SQLite would apply to a backup whatever WAL lies beside it. */
    if (format_is_backup(database))
        return complain(problem, ERR_INVALID,
                        "%s is a backup, which knows nothing of the cells that were used after it; "
                        "give it to `ampoule restore`",
                        database);
    if (access(database, F_OK) != 0)
        return make_state(folder, database, state, problem);

    /* A store that is refused gets no new keys, which could be taken for its own. */
    TRY(open_store(database, state, problem));
    return load_keys(folder, state, problem);
}

void state_drop(struct state *state)
{
    link_certificate_drop(&state->certificate);
    receipt_key_drop(&state->receipt_key);
    store_drop(&state->store);
    fd_drop(&state->lock_fd);
}

result state_publish_url(const char *folder, const char *url)
{
    SCOPED(text_drop) char *path = text_format("%s/" STATE_URL_FILE, folder);
    return file_create(path, 0600, span_of_text(url));
}

result state_read_url(const char *folder, char **url)
{
    SCOPED(text_drop) char *path = text_format("%s/" STATE_URL_FILE, folder);
    SCOPED(buffer_drop) struct buffer text = {0};

    /* A control plane that has gone may have left its port to anybody. */
    TRY(state_find_holder(folder));
    if (failed(file_read(path, 0, KIB, &text)) || text.size == 0)
        return fail(ERR_UNAVAILABLE, "its control plane has not said where it listens");
    *url = text_format("%.*s", (int)text.size, (const char *)buffer_span(&text).data);
    return OK;
}
