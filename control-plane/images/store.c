#include "control-plane/images/store.h"

#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/images/storage.h"
#include "shared/credential/digest.h"
#include "shared/util/clock.h"

struct kept_namespace {
    pthread_mutex_t lock;
    int fd; /* -1 until it is first needed */
};

struct image_store image_store_at(const char *folder)
{
    struct kept_namespace *kept = allocate(sizeof(*kept));

    *kept = (struct kept_namespace){PTHREAD_MUTEX_INITIALIZER, -1};
    return (struct image_store){.folder = text_clone(folder), .ids = ids_find(), .kept = kept};
}

void image_store_drop(struct image_store *store)
{
    text_drop(&store->folder);
    fd_drop(&store->kept->fd);
    free(store->kept);
    store->kept = NULL;
}

result image_store_namespace(const struct image_store *store, int *namespace_fd,
                             struct problem *problem)
{
    struct kept_namespace *kept = store->kept;

    pthread_mutex_lock(&kept->lock);
    const result made =
        kept->fd >= 0 ? OK : ids_make_namespace(&store->ids, MAP_OWN_IDS_TOO, &kept->fd, problem);
    *namespace_fd = kept->fd;
    pthread_mutex_unlock(&kept->lock);
    return made;
}

char *image_store_key(const struct image_store *store, const char *hex)
{
    return text_format("%s-%u-%u", hex, store->ids.first_uid, store->ids.first_gid);
}

static char *key_of_digest(const struct image_store *store, const char *digest)
{
    REQUIRE(text_starts_with(digest, "sha256:"));
    return image_store_key(store, digest + strlen("sha256:"));
}

void image_layers_drop(struct image_layers *layers)
{
    while (layers->count > 0)
        text_drop(&layers->folders[--layers->count]);
}

result image_store_layers(const struct image_store *store, const char *digest,
                          struct image_layers *layers)
{
    SCOPED(text_drop) char *key = key_of_digest(store, digest);
    SCOPED(json_drop) json_t *record = storage_read(store->folder, IMAGES, key);
    const json_t *keys = json_object_get(record, "layers");

    if (!json_is_array(keys) || json_array_size(keys) > IMAGE_LAYERS_MAX)
        return fail(ERR_NOT_FOUND, "the store of layers does not have the image");
    for (layers->count = 0; layers->count < json_array_size(keys); layers->count++) {
        const char *layer = json_text(json_array_get(keys, layers->count));
        if (layer == NULL)
            return fail(ERR_NOT_FOUND, "the store's record of the image is damaged");
        layers->folders[layers->count] = text_format("%s/" LAYERS "/%s/root", store->folder, layer);
    }
    return OK;
}

static char *pin_path(const struct image_store *store, const char *key, const char *cell_folder)
{
    const struct digest cell = digest_of(span_of_text(cell_folder));

    return text_format("%s/" PINS "/%s.%s", store->folder, key, cell.hex);
}

/* A pin is not synced, since no cell outlives a power loss. */
result image_store_pin(const struct image_store *store, const char *digest, const char *cell_folder)
{
    SCOPED(text_drop) char *key = key_of_digest(store, digest);
    SCOPED(text_drop) char *pin = pin_path(store, key, cell_folder);
    SCOPED(fd_drop) int locks = locks_open(store->folder);

    REQUIRE(cell_folder[0] == '/');
    if (!lock_try(locks, IMAGES, key, LOCK_SHARED) || !storage_has(store->folder, IMAGES, key))
        return fail(ERR_NOT_FOUND, "the store of layers does not have the image");
    if (symlink(cell_folder, pin) != 0 && errno != EEXIST)
        return fail_system("cannot pin the image");
    return OK;
}

void image_store_unpin(const struct image_store *store, const char *digest, const char *cell_folder)
{
    SCOPED(text_drop) char *key = key_of_digest(store, digest);
    SCOPED(text_drop) char *pin = pin_path(store, key, cell_folder);

    (void)unlink(pin);
}

bool image_store_is_pinned(const struct image_store *store, const char *key)
{
    SCOPED(json_drop) json_t *pins = storage_list(store->folder, PINS);
    SCOPED(text_drop) char *prefix = text_format("%s.", key);

    for (size_t i = 0; i < json_array_size(pins); i++) {
        const char *pin = json_text(json_array_get(pins, i));
        if (!text_starts_with(pin, prefix))
            continue;
        if (storage_has(store->folder, PINS, pin) || errno != ENOENT)
            return true;
        storage_unlink(store->folder, PINS, pin);
    }
    return pins == NULL;
}

result image_store_remove_tree(const struct image_store *store, const char *path,
                               struct problem *problem)
{
    SCOPED(text_drop) char *parent = text_clone(path);
    SCOPED(text_drop) char *name = text_clone(path);
    int namespace_fd = -1;
    const char *argv[] = {UNPACKER, "remove", basename(name), NULL};

    if (rmdir(path) == 0 || errno == ENOENT)
        return OK;
    if (geteuid() != 0)
        TRY(image_store_namespace(store, &namespace_fd, problem));
    const struct command command = {
        .argv = argv, .folder = dirname(parent), .namespace_fd = namespace_fd};
    return child_run(command, (struct patience){NEVER, -1}, NULL, problem);
}
