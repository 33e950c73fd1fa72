#include "host/csi/node/staging.h"

#include <dirent.h>
#include <stdio.h>

#include "common/file.h"
#include "host/csi/node/utab.h"
#include "host/linux/run_state.h"

#define DIRECTORY RUN_STATE_DIRECTORY "/csi"

enum {
    FORMAT = 1
};

void staging_done(struct staging *staging)
{
    json_decref(staging->document);
    *staging = (struct staging){0};
}

json_t *staging_describe_use(const struct capability *use)
{
    json_t *flags = json_array();

    for (size_t i = 0; use->mount && i < use->mount->n_mount_flags; i++)
        json_array_append_new(flags, json_string(use->mount->mount_flags[i]));
    return json_pack("{sb si sb ss so}", "block", !use->mount, "mode", use->mode, "read_only",
                     use->is_read_only, "filesystem", use->mount ? use->mount->fs_type : "",
                     "flags", flags);
}

/* Takes over the document, and returns whether it is a valid record. */
static bool adopt(struct staging *staging, json_t *document)
{
    int is_block = 0, is_ready = 0, writes = 0;

    staging_done(staging);
    staging->document = document;
    if (json_unpack(document, "{ss ss ss ss ss so so sb sb s{sb}}", "tenant_id",
                    &staging->tenant_id, "volume_id", &staging->volume_id, "attachment_id",
                    &staging->attachment_id, "group", &staging->group, "path", &staging->path,
                    "use", &staging->use, "targets", &staging->targets, "ready", &is_ready,
                    "writes", &writes, "use", "block", &is_block) < 0 ||
        !json_is_object(staging->targets) || !id_is_valid(staging->attachment_id, "att") ||
        !id_is_valid(staging->volume_id, "vol")) {
        staging_done(staging);
        return false;
    }
    staging->is_block = is_block;
    staging->is_ready = is_ready;
    staging->writes = writes;
    return true;
}

int staging_begin(struct staging *staging, const json_t *attachment, const char *path,
                  const struct capability *use, struct error *error)
{
    json_t *document = json_pack(
        "{si ss ss ss ss ss so s{} sb sb}", "format", FORMAT, "tenant_id",
        json_text(attachment, "tenant_id"), "volume_id", json_text(attachment, "volume_id"),
        "attachment_id", attachment_id_of(attachment), "group", mapping_group_of(attachment),
        "path", path, "use", staging_describe_use(use), "targets", "ready", false, "writes", false);

    return adopt(staging, document) ? 0 : error_set(error, -EINVAL, "the path is not UTF-8 text");
}

/* A node's name and an ID are short, and safe in a path. */
static const char *path_of(char path[PATH_MAX], const char *node, const char *volume_id)
{
    snprintf(path, PATH_MAX, DIRECTORY "/%s/%s", node, volume_id);
    return path;
}

int staging_load(const char *node, const char *volume_id, struct staging *staging,
                 struct error *error)
{
    char path[PATH_MAX];
    FILE *file = fopen(path_of(path, node, volume_id), "re");

    if (!file)
        return errno == ENOENT ? 0 : error_set(error, -EIO, "cannot read %s: %m", path);
    json_auto_t *document = json_loadf(file, 0, NULL);
    fclose(file);
    if (json_count(document, "format") > FORMAT)
        return error_set(error, -EBUSY, "%s is from a newer berth-csi; run that, or reboot", path);
    return adopt(staging, json_incref(document)) ? 1
                                                 : error_set(error, -EBUSY, "%s is damaged", path);
}

int staging_store(const char *node, const struct staging *staging, struct error *error)
{
    char path[PATH_MAX];
    int r = json_object_set(staging->document, "ready", json_boolean(staging->is_ready))
                ?: json_object_set(staging->document, "writes", json_boolean(staging->writes));
    AUTO(free_text) char *text = r == 0 ? json_dumps(staging->document, JSON_COMPACT) : NULL;

    r = text
            ? make_directories(path_of(path, node, ""), 0700)
                  ?: write_private_file(path_of(path, node, staging->volume_id), text, strlen(text))
            : -ENOMEM;
    return r < 0 ? error_set(error, -EIO, "cannot write to " DIRECTORY ": %s", strerror(-r)) : 0;
}

int staging_remove(const char *node, struct staging *staging, struct error *error)
{
    char path[PATH_MAX];

    if (unlink(path_of(path, node, staging->volume_id)) < 0 && errno != ENOENT)
        return error_set(error, -EIO, "cannot remove %s: %m", path);
    staging_done(staging);
    return 0;
}

json_t *staging_list(const char *node)
{
    char path[PATH_MAX];
    DIR *records = opendir(path_of(path, node, ""));
    json_t *ids = json_array();

    for (const struct dirent *entry; records && (entry = readdir(records));) {
        if (id_is_valid(entry->d_name, "vol"))
            json_array_append_new(ids, json_string(entry->d_name));
    }
    if (records)
        closedir(records);
    return ids;
}

int staging_find_mount(const struct staging *staging, const char *path, struct mount_point *point,
                       struct error *error)
{
    int r = mounts_find(path, point, error);

    if (r > 0 && !(staging->document && multipath_owns(staging->attachment_id, point->device)))
        return error_set(error, -EBUSY,
                         "something is mounted at %s, and it is not known to be this volume", path);
    return r;
}

int staging_unmount(const struct staging *staging, const char *path, struct error *error)
{
    struct mount_point point;
    int r = staging_find_mount(staging, path, &point, error);

    if (r > 0)
        r = mounts_unmount(path, error);
    if (r == 0)
        utab_forget(path);
    return r;
}

int staging_prune_targets(struct staging *staging, struct error *error)
{
    struct mount_point point;
    const char *path;
    json_t *use;
    void *next;

    json_object_foreach_safe (staging->targets, next, path, use) {
        int r = mounts_find(path, &point, error);
        if (r < 0)
            return r;
        if (r == 0 || !multipath_owns(staging->attachment_id, point.device))
            json_object_del(staging->targets, path);
    }
    return 0;
}
