/*
 * The folder that holds unpacked layers, as the local provider sees it. Several control planes of
 * one user may share the folder. A layer never changes once it is visible, and none is removed
 * while a ticket holds its image or a cell has pinned it.
 *
 * Layers are made for an overlay that is mounted with `userxattr`: a whiteout is a 0:0 character
 * device, and an opaque folder has user.overlay.opaque. They hold no other device, and no file
 * capability. The store's folder has mode 0700, so open a layer before giving up our own uid.
 */
#pragma once

#include "control-plane/images/ids.h"

#define IMAGE_LAYERS_MAX 128

/* Any thread may use it. */
struct image_store {
    char *folder; /* absolute; it does not exist until the first image is fetched */
    struct id_range ids;
    struct kept_namespace *kept;
};

struct image_store image_store_at(const char *folder);
void image_store_drop(struct image_store *store);

/*
 * For an ordinary user: lends a descriptor of a user namespace with MAP_OWN_IDS_TOO. Making one
 * takes three programs, so it lasts as long as the store. Never call it on the event loop.
 */
RESULT image_store_namespace(const struct image_store *store, int *namespace_fd,
                             struct problem *problem);

/*
 * What the store calls an image or a layer that has that SHA-256. The key names the owners of its
 * files too, so that what was unpacked before the user had a range is never used after.
 */
char *image_store_key(const struct image_store *store, const char *hex);

struct image_layers {
    /* Absolute, the topmost first as `lowerdir` wants them, none twice. There may be none. */
    char *folders[IMAGE_LAYERS_MAX];
    size_t count;
};

void image_layers_drop(struct image_layers *layers);

/*
 * These take a digest as image_name_digest gives it, and are quick enough for the event loop.
 * ERR_NOT_FOUND if the store does not have the image. It does while a ticket for it is ready.
 */
RESULT image_store_layers(const struct image_store *store, const char *digest,
                          struct image_layers *layers);

/*
 * Keeps the image for a cell, whose folder must exist. The pin outlives this process. It ends with
 * image_store_unpin, or when that folder is gone, so a crash between the two loses nothing. Both
 * calls may be repeated.
 */
RESULT image_store_pin(const struct image_store *store, const char *digest,
                       const char *cell_folder);
void image_store_unpin(const struct image_store *store, const char *digest,
                       const char *cell_folder);

/* Whether a cell has pinned the image of that key. It forgets pins whose folders are gone. */
bool image_store_is_pinned(const struct image_store *store, const char *key);

/*
 * Removes a folder, if there is one, whose files belong to us or to the range, whatever their
 * modes and depth. It follows no link. It may take long, so never call it on the event loop.
 */
RESULT image_store_remove_tree(const struct image_store *store, const char *path,
                               struct problem *problem);
