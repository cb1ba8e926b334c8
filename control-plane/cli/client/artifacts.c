#include "control-plane/cli/client/artifacts.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/cli/client/lease_file.h"
#include "control-plane/common/formats.h"
#include "control-plane/common/members.h"
#include "control-plane/common/url.h"
#include "shared/file.h"

#define SKIPPED_MAX 100
#define TASK_NAME_MAX 160
#define DOWNLOAD_CUTS_MAX 3

/* Where a thing in the cell goes: a name in an open folder. */
struct place {
    const char *remote;
    int folder;
    const char *name;
    int depth;
};

struct download {
    struct harvest *harvest;
    const struct place *place;
    int fd;
    int64_t size;
};

static bool is_plain_name(const char *name)
{
    return name != NULL && name[0] != '\0' && strlen(name) <= NAME_MAX &&
           strchr(name, '/') == NULL && !text_equal(name, ".") && !text_equal(name, "..");
}

bool artifact_path_is_good(const char *path)
{
    SCOPED(text_drop) char *fenced = text_format("/%s/", path);

    return is_utf8(path) && path[0] != '\0' && strstr(fenced, "/../") == NULL;
}

void harvest_drop(struct harvest *harvest)
{
    json_drop(&harvest->skipped);
}

static void note(struct harvest *harvest, const char *remote, const char *reason)
{
    /* The last note always stays, since it is the one that says why the harvest ended. */
    if (json_array_size(harvest->skipped) == SKIPPED_MAX)
        json_array_remove(harvest->skipped, SKIPPED_MAX - 1);
    json_array_append_new(harvest->skipped,
                          json_pack("{so so}", "path", json_lossy(span_of_text(remote)), "reason",
                                    json_lossy(span_of_text(reason))));
}

static RESULT give_up_on(struct harvest *harvest, const char *remote, const char *reason)
{
    note(harvest, remote, reason);
    harvest->is_incomplete = true;
    return OK;
}

/* The cell chooses which names are files and which folders, so a clash is not our failure. */
static RESULT settle_here(struct harvest *harvest, const char *remote, result outcome,
                          const struct problem *problem)
{
    bool is_clash = outcome.os_error == ENOTDIR || outcome.os_error == EISDIR;

    if (is_clash || outcome.code == ERR_TOO_LARGE)
        return give_up_on(harvest, remote, problem->text);
    return outcome;
}

/* A refusal that is about the path, and not about the cell, costs only that path. */
static RESULT settle(struct harvest *harvest, const char *remote, const struct call *call,
                     result outcome, const struct problem *problem)
{
    static const char *const codes[] = {
        "file_not_found", "permission_denied", "is_a_directory", "not_a_directory",
        "not_a_file",     "file_too_large",    "io_error",       "bad_request",
    };

    for (size_t i = 0; i < COUNT(codes); i++) {
        if (call_refused_as(call, codes[i]))
            return give_up_on(harvest, remote, problem->text);
    }
    return settle_here(harvest, remote, outcome, problem);
}

static RESULT receive(void *owner, struct span bytes, struct problem *problem)
{
    struct download *download = owner;
    const struct harvest *harvest = download->harvest;

    download->size += (int64_t)bytes.size;
    if (download->size > harvest->bytes_max - harvest->bytes)
        return complain(problem, ERR_TOO_LARGE, "the artifacts would pass --max-artifact-mib");
    return complain_about(problem, download->place->remote, file_write_all(download->fd, bytes));
}

static RESULT download_file(struct download *download, struct call *call, struct problem *problem)
{
    struct client *client = download->harvest->remote->client;
    struct retry retry = {0};
    int cuts = 0;

    call->receive = receive;
    call->owner = download;
    for (;;) {
        download->size = 0;
        if (ftruncate(download->fd, 0) != 0)
            return complain_about(problem, download->place->remote, fail_system("cannot write"));
        result outcome = client_attempt(client, call, problem);
        /* This is also how a file that fails part way ends, so it is not retried for long. */
        if (outcome.code == ERR_UNAVAILABLE && call->status == 200 && ++cuts == DOWNLOAD_CUTS_MAX)
            return complain(problem, ERR_TOO_LARGE, "the download was cut off each time");
        if (!client_should_retry(client, &retry, outcome))
            return outcome;
    }
}

/* The file gets its name only once it is whole. Renaming replaces a symlink, and never follows it.
 */
static RESULT take_file(struct harvest *harvest, const struct place *place, int64_t mode,
                        struct problem *problem)
{
    SCOPED(text_drop) char *escaped = url_escape(place->remote);
    SCOPED(text_drop) char *path = remote_path(harvest->remote, "/files?path=%s", escaped);
    SCOPED(call_drop) struct call call = remote_call(harvest->remote, "GET", path);
    char id[UUID_SIZE];

    if (is_lease_file(place->folder, place->name))
        return give_up_on(harvest, place->remote, "it would replace a lease file");
    uuid_generate(id);
    SCOPED(text_drop) char *partial = text_format(".ampoule-%s", id);
    SCOPED(fd_drop)
    int fd = openat(place->folder, partial, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC,
                    (mode & S_IXUSR) != 0 ? 0777 : 0666);
    if (fd < 0)
        return complain_about(problem, place->remote, fail_system("cannot write the artifact"));

    struct download download = {.harvest = harvest, .place = place, .fd = fd};
    result outcome = download_file(&download, &call, problem);
    if (!failed(outcome) && renameat(place->folder, partial, place->folder, place->name) != 0)
        outcome = complain_about(problem, place->remote, fail_system("cannot write the artifact"));
    /* What is thrown away counts too, or a cell could send a file too many times over. */
    harvest->bytes = time_min(harvest->bytes + download.size, harvest->bytes_max);
    if (failed(outcome)) {
        unlinkat(place->folder, partial, 0);
        return settle(harvest, place->remote, &call, outcome, problem);
    }
    harvest->files++;
    return OK;
}

static RESULT enter_folder(int parent, const char *name, int *folder)
{
    if (mkdirat(parent, name, 0777) != 0 && errno != EEXIST)
        return fail_system("cannot make a folder for the artifact");
    int opened = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (opened < 0)
        return fail_system("a file or a symlink is in the artifact's way");
    fd_drop(folder);
    *folder = opened;
    return OK;
}

static RESULT take_tree(struct harvest *harvest, const struct place *place,
                        struct problem *problem);

/* NOLINTNEXTLINE(misc-no-recursion): ARTIFACT_DEPTH_MAX bounds it */
static RESULT take_entry(struct harvest *harvest, const struct place *parent, int folder,
                         const json_t *entry, struct problem *problem)
{
    const char *name = json_get_text(entry, "name");
    const char *type = json_get_text(entry, "type");

    if (!is_plain_name(name))
        return give_up_on(harvest, parent->remote, "it lists a name that no file can have");
    SCOPED(text_drop) char *remote = text_format("%s/%s", parent->remote, name);
    struct place place = {remote, folder, name, parent->depth + 1};

    if (text_equal(type, "file"))
        return take_file(harvest, &place, json_get_number(entry, "mode"), problem);
    if (text_equal(type, "directory"))
        return take_tree(harvest, &place, problem);
    note(harvest, remote, text_equal(type, "symlink") ? "it is a symlink" : "it is a special file");
    return OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): ARTIFACT_DEPTH_MAX bounds it */
static RESULT take_tree(struct harvest *harvest, const struct place *place, struct problem *problem)
{
    SCOPED(text_drop) char *escaped = url_escape(place->remote);
    SCOPED(text_drop) char *path = remote_path(harvest->remote, "/directory?path=%s", escaped);
    SCOPED(call_drop) struct call call = remote_call(harvest->remote, "GET", path);
    SCOPED(fd_drop) int folder = -1;

    if (place->depth > ARTIFACT_DEPTH_MAX || strlen(place->remote) >= PATH_MAX - NAME_MAX)
        return give_up_on(harvest, place->remote, "it is nested too deeply");
    result listed = client_call(harvest->remote->client, &call, problem);
    if (place->depth == 0 && call_refused_as(&call, "not_a_directory"))
        return take_file(harvest, place, 0, problem);
    if (failed(listed))
        return settle(harvest, place->remote, &call, listed, problem);
    result entered =
        complain_about(problem, place->remote, enter_folder(place->folder, place->name, &folder));
    if (failed(entered))
        return settle_here(harvest, place->remote, entered, problem);

    const json_t *entry = NULL;
    size_t position = 0;
    json_array_foreach (json_object_get(call.answer, "entries"), position, entry) {
        if (++harvest->entries > ARTIFACT_ENTRIES_MAX)
            return give_up_on(harvest, place->remote, "the artifacts have too many entries");
        TRY(take_entry(harvest, place, folder, entry, problem));
    }
    return OK;
}

static RESULT take_artifact(struct harvest *harvest, const char *remote, const char *root,
                            struct problem *problem)
{
    SCOPED(fd_drop) int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(text_drop) char *names = text_clone(remote);
    const char *last = ".";
    char *rest = NULL;

    if (folder < 0)
        return complain_about(problem, root, fail_system("cannot open the folder"));
    REQUIRE(artifact_path_is_good(remote));
    for (char *name = strtok_r(names, "/", &rest); name != NULL;
         name = strtok_r(NULL, "/", &rest)) {
        result entered = complain_about(problem, remote, enter_folder(folder, last, &folder));
        if (failed(entered))
            return settle_here(harvest, remote, entered, problem);
        last = name;
    }
    return take_tree(harvest, &(struct place){remote, folder, last, 0}, problem);
}

result artifacts_collect(struct harvest *harvest, const json_t *paths, const char *folder,
                         struct problem *problem)
{
    const json_t *path = NULL;
    size_t position = 0;

    harvest->skipped = json_array();
    json_array_foreach (paths, position, path)
        TRY(take_artifact(harvest, json_text(path), folder, problem));
    return OK;
}

/* Percent-encodes all that could mean something in a path or to a shell. */
static char *task_name(const char *id)
{
    char name[TASK_NAME_MAX + sizeof("%00")] = "";
    size_t length = 0;

    for (const uint8_t *at = (const uint8_t *)id; *at != '\0'; at++) {
        if (length >= TASK_NAME_MAX)
            return text_format("%s-%.16s", name, digest_of(span_of_text(id)).hex);
        if (isalnum(*at) || *at == '_' || (length > 0 && strchr(".-", *at) != NULL))
            name[length++] = (char)*at;
        else
            length += (size_t)snprintf(name + length, sizeof(name) - length, "%%%02X", *at);
    }
    return text_clone(name);
}

result artifacts_make_task_folder(const char *parent, const char *id, char **folder,
                                  struct problem *problem)
{
    SCOPED(text_drop) char *name = task_name(id);

    /* What an earlier run has left is neither overwritten nor mixed with this run's files. */
    *folder = text_format("%s/%s", parent, name);
    for (int attempt = 2; mkdir(*folder, 0777) != 0; attempt++) {
        result outcome = fail_system("cannot make the task's folder");
        text_drop(folder);
        if (outcome.os_error != EEXIST)
            return complain_about(problem, parent, outcome);
        *folder = text_format("%s/%s~%d", parent, name, attempt);
    }
    return OK;
}
