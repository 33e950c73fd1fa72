/* `pool contents`. */
#include <string.h>

#include "cli/disk/commands.h"
#include "cli/disk/offline.h"
#include "cli/output/table.h"

static const struct column columns[] = {
    {"ID", .key = "id"},
    {"SIZE", "size_bytes", .format = CELL_SIZE},
    {"THICK", .key = "thick"},
    {"DATA", "data_bytes", .format = CELL_SIZE},
    {"HELD", "held_bytes", .format = CELL_SIZE},
    {"EXCLUSIVE", "exclusive_bytes", .format = CELL_SIZE},
    {"DAMAGED", .key = "damaged"},
    {0},
};

static json_t *describe(struct disk *disk, const struct disk_object *object)
{
    struct disk_usage usage = {0};
    bool is_measured = disk_measure(disk, object->name, &usage) == 0;

    return json_pack("{ss sI sb so? so? so? sb}", "id", object->name, "size_bytes",
                     (json_int_t)object->size_bytes, "thick", object->thick, "data_bytes",
                     is_measured ? json_integer(usage.data_bytes) : NULL, "held_bytes",
                     is_measured ? json_integer(usage.held_bytes) : NULL, "exclusive_bytes",
                     is_measured ? json_integer(usage.exclusive_bytes) : NULL, "damaged",
                     object->is_damaged);
}

int list_pool_contents(struct invocation *call)
{
    AUTO(offline_close) struct offline_pool pool;
    json_auto_t *items = json_array();
    enum disk_mode mode = switch_is_on(call, OPTION_SALVAGE) ? DISK_SALVAGE : DISK_INSPECT;
    int r = offline_open(&pool, call->operand, mode, &call->error.message);

    if (r < 0)
        return r;
    for (size_t i = 0; i < pool.object_count; i++) {
        if (json_array_append_new(items, describe(pool.disk, &pool.objects[i])) < 0)
            return client_fail(&call->error, -EIO, "cannot list '%s'", pool.objects[i].name);
    }
    if (call->json)
        json_print(items);
    else
        table_print(columns, items);
    return 0;
}
