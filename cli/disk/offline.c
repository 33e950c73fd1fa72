#include "cli/disk/offline.h"

#include <string.h>

#include "blockd/store/disk/engine/format.h"
#include "cli/disk/path.h"
#include "cli/output/terminal.h"

static void note_finding(const char *finding, void *context)
{
    struct offline_pool *pool = context;

    if (pool->finding_count++ < OFFLINE_FINDINGS_MAX)
        json_array_append_new(pool->findings, json_string(finding));
}

static int open_as(struct offline_pool *pool, const char *path, enum disk_mode mode,
                   struct error *error)
{
    return disk_open(path, &(struct disk_open_options){mode, note_finding, .context = pool},
                     &pool->disk, error);
}

static int list_objects(struct offline_pool *pool, struct error *error)
{
    pool->objects = calloc(OBJECTS_MAX, sizeof(*pool->objects));
    if (!pool->objects)
        return error_set(error, -ENOMEM, "out of memory");
    pool->object_count = disk_list(pool->disk, "", pool->objects, OBJECTS_MAX);
    return 0;
}

int offline_open(struct offline_pool *pool, const char *path, enum disk_mode mode,
                 struct error *error)
{
    *pool = (struct offline_pool){.findings = json_array()};
    int r = require_device_or_file(path, error);

    if (r < 0)
        return r;
    r = open_as(pool, path, mode == DISK_SALVAGE ? DISK_INSPECT : mode, error);
    if (r == -EUCLEAN && mode == DISK_SALVAGE) {
        const struct error cause = *error;

        r = open_as(pool, path, DISK_SALVAGE, error);
        pool->is_salvaged = r == 0;
        if (pool->is_salvaged)
            terminal_note(
                "%s: %.*s. So a volume may show zeros, old data, or the data of any other tenant",
                path, (int)strcspn(cause.text, ";"), cause.text);
    }
    return explain_engine_error(r ?: list_objects(pool, error), "open", path, error);
}

void offline_close(struct offline_pool *pool)
{
    disk_close(pool->disk);
    free(pool->objects);
    json_decref(pool->findings);
    *pool = (struct offline_pool){0};
}

json_t *offline_describe(const struct offline_pool *pool)
{
    struct disk_status status;

    disk_describe(pool->disk, &status);
    return json_pack("{ss si sI sI}", "uuid", status.uuid, "version", status.version, "total_bytes",
                     (json_int_t)status.total_bytes, "free_bytes", (json_int_t)status.free_bytes);
}
