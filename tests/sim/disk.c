#include "tests/sim/disk.h"

#include <stdlib.h>
#include <string.h>

#include <sqlite3.h>

#include "tests/sim/chance.h"

#define SECTOR_SIZE ((size_t)512)
#define FILE_SIZE_MAX (16 * MIB)
#define WAL_INDEX_SIZE (128 * KIB)

struct image {
    size_t size;
    uint8_t bytes[FILE_SIZE_MAX]; /* zero from size on */
};

struct file {
    struct image cached;  /* what a read sees */
    struct image durable; /* what outlasts a loss of power */
    bool is_unsynced[FILE_SIZE_MAX / SECTOR_SIZE];
    size_t unsynced[FILE_SIZE_MAX / SECTOR_SIZE];
    size_t unsynced_count;
};

struct handle {
    sqlite3_file base;
    struct file *file;
    uint8_t *wal_index; /* there is one connection, so it shares this with nobody */
};

/* The database, its WAL and its rollback journal. An empty file counts as absent. */
static struct file files[3];
static enum disk_fate (*fate_of)(enum disk_operation operation);

static struct file *file_named(const char *name)
{
    if (strstr(name, "-wal") != NULL)
        return &files[1];
    return strstr(name, "-journal") != NULL ? &files[2] : &files[0];
}

static struct file *file_of(sqlite3_file *handle)
{
    return ((struct handle *)handle)->file;
}

static void image_cut(struct image *image, size_t size)
{
    if (size >= image->size)
        return;
    memset(&image->bytes[size], 0, image->size - size);
    image->size = size;
}

static void file_cut(struct file *file, size_t size)
{
    image_cut(&file->cached, size);
    image_cut(&file->durable, size);
}

static void sector_copy(struct image *to, const struct image *from, size_t sector)
{
    size_t start = sector * SECTOR_SIZE;
    size_t end = size_min(start + SECTOR_SIZE, from->size);

    memcpy(&to->bytes[start], &from->bytes[start], SECTOR_SIZE);
    if (end > start && end > to->size)
        to->size = end;
}

/* Each unsynced sector reaches the disk with that many chances in four, and is otherwise lost. */
static size_t file_settle(struct file *file, size_t chances)
{
    size_t lost = 0;

    for (size_t i = 0; i < file->unsynced_count; i++) {
        size_t sector = file->unsynced[i];
        file->is_unsynced[sector] = false;
        if (chances == 4 || pick(4) < chances) {
            sector_copy(&file->durable, &file->cached, sector);
        } else {
            sector_copy(&file->cached, &file->durable, sector);
            lost++;
        }
    }
    file->unsynced_count = 0;
    image_cut(&file->cached, file->durable.size);
    return lost;
}

static int on_read(sqlite3_file *handle, void *bytes, int size, sqlite3_int64 offset)
{
    const struct image *image = &file_of(handle)->cached;
    size_t end = (size_t)(offset + size);

    REQUIRE(end <= FILE_SIZE_MAX);
    if (fate_of(DISK_READ) != DISK_WORKS)
        return SQLITE_IOERR_READ;
    memcpy(bytes, &image->bytes[offset], (size_t)size);
    return end <= image->size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int on_write(sqlite3_file *handle, const void *bytes, int size, sqlite3_int64 offset)
{
    struct file *file = file_of(handle);
    enum disk_fate fate = fate_of(DISK_WRITE);
    if (fate == DISK_FAILS)
        return SQLITE_IOERR_WRITE;

    size_t start = (size_t)offset;
    size_t end = start + (size_t)(fate == DISK_WORKS ? size : size / 2);
    REQUIRE(end <= FILE_SIZE_MAX);
    memcpy(&file->cached.bytes[start], bytes, end - start);
    if (end > file->cached.size)
        file->cached.size = end;
    for (size_t sector = start / SECTOR_SIZE; sector * SECTOR_SIZE < end; sector++) {
        if (!file->is_unsynced[sector])
            file->unsynced[file->unsynced_count++] = sector;
        file->is_unsynced[sector] = true;
    }
    return fate == DISK_WORKS ? SQLITE_OK : SQLITE_FULL;
}

static int on_truncate(sqlite3_file *handle, sqlite3_int64 size)
{
    if (fate_of(DISK_WRITE) != DISK_WORKS)
        return SQLITE_IOERR_TRUNCATE;
    file_cut(file_of(handle), (size_t)size);
    return SQLITE_OK;
}

static int on_sync(sqlite3_file *handle, UNUSED int flags)
{
    if (fate_of(DISK_SYNC) != DISK_WORKS)
        return SQLITE_IOERR_FSYNC;
    file_settle(file_of(handle), 4);
    return SQLITE_OK;
}

static int on_size(sqlite3_file *handle, sqlite3_int64 *size)
{
    *size = (sqlite3_int64)file_of(handle)->cached.size;
    return SQLITE_OK;
}

static int on_lock(UNUSED sqlite3_file *handle, UNUSED int level)
{
    return SQLITE_OK;
}

static int on_check_lock(UNUSED sqlite3_file *handle, int *is_locked)
{
    *is_locked = 0;
    return SQLITE_OK;
}

static int on_control(UNUSED sqlite3_file *handle, UNUSED int operation, UNUSED void *argument)
{
    return SQLITE_NOTFOUND;
}

/* As SQLite assumes of Linux: a lost write harms no byte beside it. */
static int on_traits(UNUSED sqlite3_file *handle)
{
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int on_index_map(sqlite3_file *base, int region, int size, UNUSED int may_extend,
                        void volatile **memory)
{
    struct handle *handle = (struct handle *)base;

    REQUIRE((size_t)(region + 1) * (size_t)size <= WAL_INDEX_SIZE);
    if (handle->wal_index == NULL)
        handle->wal_index = allocate(WAL_INDEX_SIZE);
    *memory = &handle->wal_index[(size_t)region * (size_t)size];
    return SQLITE_OK;
}

static int on_index_lock(UNUSED sqlite3_file *handle, UNUSED int first, UNUSED int count,
                         UNUSED int flags)
{
    return SQLITE_OK;
}

static void on_index_barrier(UNUSED sqlite3_file *handle)
{
}

static int on_index_unmap(sqlite3_file *base, UNUSED int should_delete)
{
    struct handle *handle = (struct handle *)base;

    free(handle->wal_index);
    handle->wal_index = NULL;
    return SQLITE_OK;
}

static int on_close(sqlite3_file *handle)
{
    return on_index_unmap(handle, 0);
}

static int on_open(UNUSED sqlite3_vfs *vfs, const char *name, sqlite3_file *handle, int flags,
                   int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 2,
        .xClose = on_close,
        .xRead = on_read,
        .xWrite = on_write,
        .xTruncate = on_truncate,
        .xSync = on_sync,
        .xFileSize = on_size,
        .xLock = on_lock,
        .xUnlock = on_lock,
        .xCheckReservedLock = on_check_lock,
        .xFileControl = on_control,
        .xDeviceCharacteristics = on_traits,
        .xShmMap = on_index_map,
        .xShmLock = on_index_lock,
        .xShmBarrier = on_index_barrier,
        .xShmUnmap = on_index_unmap,
    };

    REQUIRE(name != NULL); /* the store makes no temporary file */
    *(struct handle *)handle = (struct handle){.base = {&methods}, .file = file_named(name)};
    if (granted != NULL)
        *granted = flags;
    return SQLITE_OK;
}

static int on_delete(UNUSED sqlite3_vfs *vfs, const char *name, UNUSED int should_sync)
{
    if (fate_of(DISK_WRITE) != DISK_WORKS)
        return SQLITE_IOERR_DELETE;
    file_cut(file_named(name), 0);
    return SQLITE_OK;
}

static int on_access(UNUSED sqlite3_vfs *vfs, const char *name, UNUSED int flags, int *exists)
{
    *exists = file_named(name)->cached.size > 0;
    return SQLITE_OK;
}

static int on_full_path(UNUSED sqlite3_vfs *vfs, const char *name, int size, char *path)
{
    text_copy(path, (size_t)size, name);
    return SQLITE_OK;
}

static int on_randomness(UNUSED sqlite3_vfs *vfs, int size, char *bytes)
{
    for (int i = 0; i < size; i++)
        bytes[i] = (char)chance_bits();
    return size;
}

void disk_install(enum disk_fate (*fate)(enum disk_operation operation))
{
    static sqlite3_vfs vfs = {
        .iVersion = 1,
        .szOsFile = sizeof(struct handle),
        .mxPathname = 256,
        .zName = "simulated",
        .xOpen = on_open,
        .xDelete = on_delete,
        .xAccess = on_access,
        .xFullPathname = on_full_path,
        .xRandomness = on_randomness,
    };

    fate_of = fate;
    for (size_t i = 0; i < COUNT(files); i++) {
        file_cut(&files[i], 0);
        file_settle(&files[i], 4);
    }
    int status = sqlite3_vfs_register(&vfs, 1);
    REQUIRE(status == SQLITE_OK);
    sqlite3_randomness(0, NULL); /* so that SQLite asks for a new seed */
}

size_t disk_lose_power(void)
{
    size_t lost = 0;

    for (size_t i = 0; i < COUNT(files); i++)
        lost += file_settle(&files[i], pick(5));
    return lost;
}

uint64_t disk_fingerprint(void)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT(files); i++) {
        for (size_t at = 0; at < files[i].cached.size; at++)
            hash = hash * 0x100000001b3U + files[i].cached.bytes[at] + 1;
    }
    return hash;
}
