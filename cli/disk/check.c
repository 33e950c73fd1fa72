/* `pool check`. */
#include "cli/disk/commands.h"
#include "cli/disk/offline.h"
#include "cli/output/table.h"
#include "cli/output/terminal.h"

static json_t *list_damaged(const struct offline_pool *pool)
{
    json_t *ids = json_array();

    for (size_t i = 0; i < pool->object_count; i++) {
        if (pool->objects[i].is_damaged)
            json_array_append_new(ids, json_string(pool->objects[i].name));
    }
    return ids;
}

static void print_lines(const char *title, const json_t *texts)
{
    const json_t *text;
    size_t index;

    json_array_foreach (texts, index, text) {
        printf("%-9s", title);
        terminal_line(json_string_value(text));
    }
}

static void print_report(const struct invocation *call, const json_t *report)
{
    if (call->json) {
        json_print(report);
    } else {
        print_lines("found", json_object_get(report, "before_repair"));
        print_lines("fault", json_object_get(report, "findings"));
        print_lines("damaged", json_object_get(report, "damaged"));
    }
    fflush(stdout);
}

static int judge(struct invocation *call, const struct offline_pool *pool, size_t damaged_count)
{
    if (damaged_count)
        return client_fail(&call->error, -EUCLEAN,
                           "damaged volumes and snapshots: %zu; `berthctl pool extract --salvage` "
                           "copies what is left of one",
                           damaged_count);
    if (pool->finding_count)
        return client_fail(&call->error, -EUCLEAN, "faults: %zu, but no volume is damaged; %s",
                           pool->finding_count,
                           switch_is_on(call, OPTION_REPAIR)
                               ? "the repair has left them, so replace the disk"
                               : "--repair mends them");
    terminal_note("the pool is sound");
    return 0;
}

int check_disk_pool(struct invocation *call)
{
    AUTO(offline_close) struct offline_pool pool;
    json_auto_t *report = json_object(), *damaged = NULL;
    bool repairs = switch_is_on(call, OPTION_REPAIR);
    struct error *error = &call->error.message;
    int r = offline_open(&pool, call->operand, repairs ? DISK_REPAIR : DISK_INSPECT, error);

    /* The verdict is on what the disk holds after the repair. */
    if (r == 0 && repairs) {
        json_object_set(report, "before_repair", pool.findings);
        offline_close(&pool);
        r = offline_open(&pool, call->operand, DISK_INSPECT, error);
    }
    if (r < 0 && r != -EUCLEAN)
        return r;
    if (r == 0)
        json_object_update_new(report, offline_describe(&pool));
    damaged = list_damaged(&pool);
    json_object_update_new(report, json_pack("{sb sO sO}", "opens", r == 0, "findings",
                                             pool.findings, "damaged", damaged));
    print_report(call, report);
    return r ?: judge(call, &pool, json_array_size(damaged));
}
