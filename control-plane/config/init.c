#include "control-plane/config/init.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/config/tls.h"
#include "control-plane/config/values.h"
#include "control-plane/model/config.h"
#include "shared/credential/token.h"
#include "shared/util/file.h"
#include "shared/util/formats.h"
#include "shared/util/tree.h"

#define DEFAULT_TARGET 8
#define DEFAULT_WARM 4

/* The paths made so far, oldest first, so that a failure can be undone. */
struct made {
    char **paths;
    size_t count;
};

static const struct {
    const char *name;
    const char *prefix;
} secret_files[] = {
    {INIT_SIGNING_KEY_FILE, "ampsk1_"},
    {INIT_TENANT_TOKEN_FILE, "amptt1_"},
    {INIT_OPERATOR_TOKEN_FILE, "ampop1_"},
};

/* With this, one person can run their own images as root, with the network that they ask for. */
static const char on_demand_lines[] =
    "    on_demand:  # the most that a claim may ask for\n"
    "      images: [\"*\"]  # any registry's, and the tenant's own uploads\n"
    "      privileges: root\n"
    "      memory: 16Gi\n"
    "      disk: 20Gi\n"
    "      allow: [\"*\"]  # any public host, for a claim that asks for it\n";

/* Writes each value as JSON, which is valid YAML whatever it holds. */
static char *lines_of(json_t *keys)
{
    SCOPED(buffer_drop) struct buffer lines = {0};
    const char *key = NULL;
    const json_t *value = NULL;

    if (json_object_get(keys, "on_demand") == NULL)
        buffer_append(&lines, span_of_text(on_demand_lines));
    json_object_foreach (keys, key, value) {
        SCOPED(text_drop) char *start = text_format("    %s: ", key);
        buffer_append(&lines, span_of_text(start));
        json_write(&lines, value);
        buffer_append(&lines, span_of_text("\n"));
    }
    return text_format("%.*s", (int)lines.size, (const char *)buffer_span(&lines).data);
}

static char *images_line(const char *dir)
{
    SCOPED(json_drop) json_t *section = json_pack("{ss}", "dir", dir);
    SCOPED(buffer_drop) struct buffer text = {0};

    if (section == NULL)
        return text_clone("");
    json_write(&text, section);
    return text_format("images: %.*s\n", (int)text.size, (const char *)buffer_span(&text).data);
}

static char *config_text(const struct init_options *options)
{
    SCOPED(json_drop) json_t *name = json_string(options->state_dir);
    SCOPED(buffer_drop) struct buffer state_dir = {0};
    SCOPED(text_drop) char *more = lines_of(options->pool_keys);
    SCOPED(text_drop) char *images = images_line(options->images_dir);

    /* A JSON string is a YAML one, whatever it holds. */
    json_write(&state_dir, name);
    return text_format(
        "# Paths are relative to this file. SIGHUP reloads it.\n"
        "listen: \"%s\"\n"
        "state_dir: %.*s\n"
        "signing_key_file: " INIT_SIGNING_KEY_FILE "\n"
        "operator_token_file: " INIT_OPERATOR_TOKEN_FILE "\n"
        "%s\n"
        "tenants:\n"
        "  - {name: " INIT_TENANT ", token_file: " INIT_TENANT_TOKEN_FILE "}\n"
        "\n"
        "pools:\n"
        "  - name: default\n"
        "    tenant: " INIT_TENANT "\n"
        "    provider: local\n"
        "    target: %" PRId64 "  # the most cells that may exist at once\n"
        "    warm: %" PRId64 "  # how many of them to keep ready\n"
        "    # memory: 2Gi\n"
        "    # egress:  # without it, a cell has no network unless its claim asks\n"
        "    #   allow: [packages.example.org, \"*.cdn.example.org\"]\n"
        "    #   routes:  # the file holds the header's value, which cells never see\n"
        "    #     - {name: model, upstream: \"https://api.example.com\", "
        "header: Authorization, value_file: model.key}\n"
        "    # mounts: [/opt/tools]  # folders of this machine, shown read-only\n%s",
        options->listen, (int)state_dir.size, (const char *)buffer_span(&state_dir).data, images,
        options->target, options->warm, more);
}

static RESULT complete_options(struct init_options *options, struct problem *problem)
{
    if (options->listen == NULL)
        options->listen = DEFAULT_LISTEN;
    if (options->state_dir == NULL)
        options->state_dir = INIT_STATE_DIR;
    if (options->target == 0) {
        options->target = DEFAULT_TARGET;
        options->warm = DEFAULT_WARM;
    }

    if (!is_host_and_port(options->listen, 0))
        return complain(problem, ERR_INVALID, "the address to listen on must be " ADDRESS_FORM);
    if (!listens_on_loopback(options->listen))
        return complain(problem, ERR_INVALID,
                        "%s is not on loopback, so tokens would cross the network in the clear; "
                        "leave --listen out, and then set listen in " INIT_CONFIG_FILE
                        " with a tls section or allow_plain_http: true",
                        options->listen);
    const char *flaw = path_flaw(options->state_dir);
    if (flaw != NULL)
        return complain(problem, ERR_INVALID, "the state folder's name %s", flaw);
    if (!is_utf8(options->state_dir))
        return complain(problem, ERR_INVALID, "the state folder's name must be UTF-8");
    if (options->images_dir != NULL && !is_utf8(options->images_dir))
        return complain(problem, ERR_INVALID, "the name of the folder for images must be UTF-8");
    if (options->warm < 0 || options->warm > options->target || options->target > POOL_TARGET_MAX)
        return complain(problem, ERR_INVALID,
                        "target must be from 1 to %d, and warm from 0 to target", POOL_TARGET_MAX);
    return OK;
}

static void record_made(struct made *made, const char *path)
{
    made->paths[made->count++] = text_clone(path);
}

static RESULT make_folders(struct made *made, const char *dir, struct problem *problem)
{
    for (size_t length = 1; length <= strlen(dir); length++) {
        if (dir[length] != '/' && dir[length] != '\0')
            continue;
        SCOPED(text_drop) char *path = text_format("%.*s", (int)length, dir);
        if (mkdir(path, 0700) == 0) {
            record_made(made, path);
            TRY(complain_about(problem, path, tree_sync_parent(path)));
        } else if (errno != EEXIST) {
            return complain_about(problem, path, fail_system("cannot make the folder"));
        }
    }
    return OK;
}

static RESULT write_new(struct made *made, const char *path, mode_t mode, struct span text)
{
    SCOPED(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_system("cannot create the file");
    record_made(made, path);
    TRY(file_write_all(fd, text));
    return fsync(fd) == 0 ? OK : fail_system("cannot flush the file");
}

static RESULT make_file(struct made *made, const char *dir, const char *name, mode_t mode,
                        struct span text, struct problem *problem)
{
    SCOPED(text_drop) char *path = text_format("%s/%s", dir, name);
    result outcome = write_new(made, path, mode, text);
    if (outcome.os_error == EEXIST)
        return complain(problem, ERR_CONFLICT, "%s already exists, so nothing was written", path);
    return complain_about(problem, path, outcome);
}

static RESULT make_all(struct made *made, const char *dir, const struct init_options *options,
                       struct problem *problem)
{
    SCOPED(text_drop) char *text = config_text(options);

    TRY(make_folders(made, dir, problem));
    TRY(make_file(made, dir, INIT_CONFIG_FILE, 0644, span_of_text(text), problem));
    for (size_t i = 0; i < COUNT(secret_files); i++) {
        SCOPED(secret_drop) struct secret *secret = secret_generate(secret_files[i].prefix);
        SCOPED(buffer_drop) struct buffer line = {0};
        buffer_append(&line, secret_expose(secret));
        buffer_append(&line, span_of_text("\n"));
        TRY(make_file(made, dir, secret_files[i].name, 0600, buffer_span(&line), problem));
    }
    return complain_about(problem, dir, tree_sync(dir));
}

result config_init(const char *dir, const struct init_options *options, struct problem *problem)
{
    struct init_options completed = options != NULL ? *options : (struct init_options){0};
    TRY(complete_options(&completed, problem));
    if (dir[0] == '\0')
        return complain(problem, ERR_INVALID, "the folder's name is empty");

    size_t most_paths = strlen(dir) + 1 + COUNT(secret_files);
    struct made made = {.paths = allocate(most_paths * sizeof(char *))};
    result outcome = make_all(&made, dir, &completed, problem);
    while (made.count > 0) {
        SCOPED(text_drop) char *path = made.paths[--made.count];
        if (failed(outcome))
            (void)remove(path);
    }
    free(made.paths);
    return outcome;
}
