#include "control-plane/providers/local/layout.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"
#include "shared/egress/local_network.h"
#include "shared/util/file.h"
#include "shared/util/members.h"

/* A file that is not empty takes a page, so only empty ones and folders can use the inodes up. */
#define BYTES_PER_INODE 4096
#define INODES_MIN 1024

/* bubblewrap mounts this last, so it would cover whatever lay beneath. */
#define QUEUES "/dev/mqueue"

static const char *const scratch_folders[] = {"/workspace", "/tmp", "/var/tmp", CELL_HOME,
                                              "/dev/shm"};

static const char *const public_folders[] = {"/tmp", "/var/tmp", "/dev/shm"};

static const char processors[] = "/sys" HOST_PROCESSORS_IN_SYS;

const char *const layout_own_folders[] = {"/proc", "/dev", "/sys", CELL_RUNTIME, NULL};

/* These are Docker's. The host's binfmt_misc would come along with /proc/sys. */
static const char read_only_in_proc[] = "/proc/{bus,fs,irq,sys,sysrq-trigger}";
static const char *const masked_in_proc[] = {
    "/proc/acpi",       "/proc/asound",        "/proc/interrupts",        "/proc/kcore",
    "/proc/keys",       "/proc/latency_stats", "/proc/sched_debug",       "/proc/scsi",
    "/proc/timer_list", "/proc/timer_stats",   "/proc/sys/fs/binfmt_misc"};

static const char *const system_folders[] = {"/usr",   "/bin",   "/sbin",  "/lib",
                                             "/lib32", "/lib64", "/libx32"};

/*
 * Programs under /usr need these in order to run, and they say nothing private of the host. Files
 * in which people keep passwords, such as Maven's settings.xml and R's Renviron.site, stay out.
 */
static const char system_settings[] =
    "/etc/{alternatives,ld.so.cache,os-release,mime.types,protocols,services,fonts,ssl/openssl.cnf,"
    "crypto-policies,java,java-*-openjdk,maven/{m2.conf,logging},groovy,R/"
    "{Makeconf,Renviron,ldpaths},"
    "php/*/{mods-available,cli/conf.d},mono,ocamlfind.conf,ghostscript,texmf,groff,matplotlibrc,"
    "ImageMagick-*,octave.conf,xml}";
static const char certificates[] = "/etc/{ssl/certs,ssl/cert.pem,pki/tls/certs,pki/ca-trust}";

static const char passwd[] = CELL_USER ":x:" CELL_UID ":" CELL_UID "::" CELL_HOME ":/bin/sh\n"
                                       "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n";
static const char group[] = CELL_USER ":x:" CELL_UID ":\nnogroup:x:65534:\n";
/* The host name has a line of its own, since the first name of a line is the canonical one. */
static const char hosts[] = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
                            "127.0.0.1 " CELL_HOSTNAME "\n";
static const char resolv_conf[] = "nameserver " LOCAL_GATEWAY_IP "\n";

/* Whether the path is the folder or lies beneath it, going by the text alone. */
static bool path_is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);

    return text_equal(folder, "/") ||
           (text_starts_with(path, folder) && (path[size] == '\0' || path[size] == '/'));
}

static bool is_placed(const struct layout *layout, const char *target)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind != PLACE_HIDDEN && text_equal(layout->places[i].target, target))
            return true;
    return false;
}

void layout_add(struct layout *layout, enum place_kind kind, const char *target, const char *source)
{
    layout->is_overfull |= layout->count == PLACES_MAX;
    if (!layout->is_overfull && !is_placed(layout, target))
        layout->places[layout->count++] =
            (struct place){kind, text_clone(target), text_clone(source)};
}

/* Places a link as a link, which costs no mount and resolves inside the cell. */
static void place_entry(struct layout *layout, enum place_kind kind, const char *base,
                        const char *target)
{
    SCOPED(text_drop) char *source = text_format("%s%s", base, target);
    char link[RECORD_TEXT_SIZE];
    result outcome = folder_read_record(base, target, link);

    if (!failed(outcome))
        layout_add(layout, PLACE_LINK, target, link);
    else if (outcome.code != ERR_NOT_FOUND)
        layout_add(layout, kind, target, source);
}

static void place_matches(struct layout *layout, const char *pattern)
{
    glob_t found = {0};
    struct stat status;

    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (stat(found.gl_pathv[i], &status) == 0)
                layout_add(layout, PLACE_SYSTEM, found.gl_pathv[i], found.gl_pathv[i]);
    globfree(&found);
}

/* Whether something is to be placed beneath that folder of the root, with nothing to mount on. */
static bool lacks_mount_point(const struct layout *layout, const char *root, const char *folder)
{
    for (size_t i = 0; i < layout->count; i++) {
        const char *target = layout->places[i].target;
        if (!path_is_within(target, folder))
            continue;
        SCOPED(text_drop) char *path = text_format("%s%s", root, target);
        struct stat status;
        if (lstat(path, &status) != 0 || S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

/* The root is never written, so a folder of it that lacks a mount point is shown entry by entry. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the longest target */
static RESULT place_root(struct layout *layout, const char *root, const char *folder)
{
    SCOPED(text_drop) char *path = text_format("%s%s", root, folder);
    SCOPED(directory_drop) DIR *entries = opendir(path);

    if (!entries)
        return fail_system("cannot read the root folder");
    for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        SCOPED(text_drop) char *target = text_format("%s/%s", folder, entry->d_name);
        SCOPED(text_drop) char *source = text_format("%s%s", root, target);
        struct stat status;

        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..") ||
            is_placed(layout, target) || lstat(source, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode) && lacks_mount_point(layout, root, target))
            TRY(place_root(layout, root, target));
        else
            place_entry(layout, PLACE_GIVEN, root, target);
    }
    return OK;
}

static void place_own(struct layout *layout, const char *launcher, const char *folder)
{
    SCOPED(text_drop) char *own = text_format("%s/" LAUNCHER_FOLDER, folder);
    SCOPED(text_drop) char *peer = text_format("%s/" SIDECAR_FOLDER, folder);

    layout_add(layout, PLACE_PROC, "/proc", "");
    layout_add(layout, PLACE_DEV, "/dev", "");
    layout_add(layout, PLACE_RUNTIME, CELL_LAUNCHER, launcher);
    layout_add(layout, PLACE_CERTIFICATE, CELL_RUNTIME "/" LAUNCHER_FOLDER, own);
    layout_add(layout, PLACE_RUNTIME, CELL_RUNTIME "/" SIDECAR_FOLDER, peer);
}

struct space layout_space_of(int64_t bytes)
{
    return (struct space){.bytes = bytes, .inodes = INODES_MIN + bytes / BYTES_PER_INODE};
}

static int64_t most_memory(const struct cell_spec *spec)
{
    return spec->memory != 0 ? spec->memory : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

struct space layout_space(const struct cell_spec *spec)
{
    if (spec->image != NULL)
        return layout_space_of(most_memory(spec));
    struct space space = layout_space_of(spec_disk(spec));

    space.is_shared = spec->disk == 0;
    return space;
}

bool layout_is_in_image(const struct layout *layout, const struct place *place)
{
    for (size_t i = 0; layout_own_folders[i]; i++)
        if (path_is_within(place->target, layout_own_folders[i]))
            return false;
    return layout->has_image;
}

json_t *layout_scratch_folders(const struct cell_spec *spec)
{
    if (spec->image != NULL)
        return json_pack("[s]", "/dev/shm");
    const char *workdir = spec->workdir;
    json_t *folders = json_array();
    bool holds_workdir = false; /* if a folder does, the launcher makes the workdir in it */

    for (size_t i = 0; i < COUNT(scratch_folders); i++) {
        json_array_append_new(folders, json_string(scratch_folders[i]));
        holds_workdir |= path_is_within(workdir, scratch_folders[i]);
    }
    if (!holds_workdir)
        json_array_append_new(folders, json_string(workdir));
    return folders;
}

static bool overlaps_any(const char *path, const char *const *folders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_is_within(path, folders[i]) || path_is_within(folders[i], path))
            return true;
    return false;
}

bool layout_shows(const json_t *mounts, const char *folder)
{
    static const char *const others[] = {"/etc", "/proc", "/dev", "/sys", CELL_RUNTIME};

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *mount = json_text(json_array_get(mounts, i));
        if (overlaps_any(folder, &mount, 1))
            return true;
    }
    return overlaps_any(folder, scratch_folders, COUNT(scratch_folders)) ||
           overlaps_any(folder, system_folders, COUNT(system_folders)) ||
           overlaps_any(folder, others, COUNT(others));
}

mode_t layout_mode_of(const struct place *scratch)
{
    for (size_t i = 0; i < COUNT(public_folders); i++)
        if (text_equal(scratch->target, public_folders[i]))
            return 01777;
    return 0755;
}

static RESULT place_scratch(struct layout *layout, const struct cell_spec *spec)
{
    SCOPED(json_drop) json_t *folders = layout_scratch_folders(spec);

    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *folder = json_text(json_array_get(folders, i));
        if (text_equal(folder, "/") || is_placed(layout, folder))
            return fail(ERR_INVALID, "the workdir would hide a folder that a cell needs");
        layout_add(layout, PLACE_SCRATCH, folder, "");
    }
    return OK;
}

/* Adds the files that any container has, and that a host's /usr does not bring. */
static void place_customary(struct layout *layout)
{
    layout_add(layout, PLACE_TEXT, "/etc/hostname", CELL_HOSTNAME "\n");
    layout_add(layout, PLACE_LINK, "/etc/mtab", "/proc/self/mounts");
}

/* Many hosts have only python3. With no overlay, `python` goes in a folder that ends the PATH. */
static void place_python(struct layout *layout)
{
    if (access(HOST_PROGRAMS "/python3", X_OK) != 0 || access(HOST_PROGRAMS "/python", F_OK) == 0)
        return;
    layout->has_own_programs = !layout->can_overlay;
    if (layout->can_overlay)
        layout_add(layout, PLACE_PROGRAMS, HOST_PROGRAMS, "");
    else
        layout_add(layout, PLACE_LINK, CELL_PROGRAMS "/python", HOST_PROGRAMS "/python3");
}

bool layout_may_mount(const char *path)
{
    for (size_t i = 0; i < COUNT(scratch_folders); i++)
        if (text_equal(path, scratch_folders[i]))
            return false;
    return !text_equal(path, "/") && !path_is_within(path, "/proc");
}

/* A mount is read-only, so nothing of ours can be made in it. */
static bool covers_own_place(const struct layout *layout, const char *mount)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        bool needs_making = (place->kind == PLACE_TEXT && !layout->has_root) ||
                            (place->kind == PLACE_SCRATCH && access(place->target, F_OK) != 0);
        if (path_is_within(place->target, mount) && needs_making)
            return true;
    }
    return false;
}

static RESULT place_mounts(struct layout *layout, const json_t *mounts)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *path = json_text(json_array_get(mounts, i));
        const bool is_among_queues = layout->has_image && path_is_within(path, QUEUES);
        if (!layout_may_mount(path) || is_placed(layout, path) || is_among_queues)
            return fail(ERR_INVALID,
                        "a mount is given twice, or would hide a folder that is the "
                        "cell's own (such as /, /proc, /dev, /tmp, /sys/fs/cgroup or the workdir)");
        if (covers_own_place(layout, path))
            return fail(ERR_INVALID, "a mount such as /etc or /home would cover files or folders "
                                     "that are the cell's own; mount what you need from within it");
        layout_add(layout, PLACE_GIVEN, path, path);
    }
    return OK;
}

static int by_target(const void *a, const void *b)
{
    const struct place *first = a;
    const struct place *second = b;

    if ((first->kind == PLACE_HIDDEN) != (second->kind == PLACE_HIDDEN))
        return first->kind == PLACE_HIDDEN ? -1 : 1;
    return strcmp(first->target, second->target);
}

/* Each /proc has the same such files, so ours tells which of them the cell's will have. */
static void place_masks(struct layout *layout)
{
    struct stat status;

    place_matches(layout, read_only_in_proc);
    for (size_t i = 0; i < COUNT(masked_in_proc); i++)
        if (stat(masked_in_proc[i], &status) == 0)
            layout_add(layout, S_ISDIR(status.st_mode) ? PLACE_MASKED_FOLDER : PLACE_MASKED_FILE,
                       masked_in_proc[i], "");
}

static RESULT place_around_image(struct layout *layout, const struct cell_spec *spec)
{
    layout_add(layout, PLACE_QUEUES, QUEUES, "");
    TRY(place_mounts(layout, spec->local.mounts));
    layout_add(layout, PLACE_TEXT, "/etc/hosts", hosts);
    layout_add(layout, PLACE_TEXT, "/etc/resolv.conf", spec->network ? resolv_conf : "");
    place_customary(layout);
    place_masks(layout);
    return OK;
}

static RESULT place_system(struct layout *layout, const struct cell_spec *spec)
{
    const char *root = spec->local.root;
    bool has_network = spec->network;

    layout_add(layout, PLACE_TEXT, "/etc/passwd", passwd);
    layout_add(layout, PLACE_TEXT, "/etc/group", group);
    TRY(place_mounts(layout, spec->local.mounts));
    if (has_network)
        layout_add(layout, PLACE_TEXT, "/etc/resolv.conf", resolv_conf);
    layout_add(layout, PLACE_TEXT, "/etc/hosts", hosts);
    if (access(processors, X_OK) == 0)
        layout_add(layout, PLACE_RUNTIME, processors, processors);

    if (root) {
        TRY(place_root(layout, root, ""));
    } else {
        for (size_t i = 0; i < COUNT(system_folders); i++)
            place_entry(layout, PLACE_SYSTEM, "", system_folders[i]);
        place_matches(layout, system_settings);
        place_customary(layout);
        place_python(layout);
        if (has_network)
            place_matches(layout, certificates);
    }
    return OK;
}

result layout_plan(const struct cell_spec *spec, const char *launcher, const char *folder,
                   struct layout *layout)
{
    layout->has_root = spec->local.root != NULL;
    layout->has_image = spec->image != NULL;
    layout->space = layout_space(spec);
    place_own(layout, launcher, folder);
    TRY(place_scratch(layout, spec));
    TRY(layout->has_image ? place_around_image(layout, spec) : place_system(layout, spec));
    qsort(layout->places, layout->count, sizeof(struct place), by_target);
    return layout->is_overfull ? fail(ERR_TOO_LARGE, "a cell would need too many mounts") : OK;
}

void layout_drop(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        text_drop(&layout->places[i].target);
        text_drop(&layout->places[i].source);
    }
    layout->count = 0;
}
