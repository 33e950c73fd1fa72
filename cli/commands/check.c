#include "cli/core/request.h"
#include "cli/output/terminal.h"

static const struct column columns[] = {
    {"KIND", .key = "kind"},
    {"ID", .key = "id"},
    {"NODE", .key = "node_id"},
    {"POOL", .key = "pool"},
    {"REPAIRED", .key = "repaired"},
    {"DETAIL", .key = "detail"},
    {0},
};

static int judge(struct invocation *call, const json_t *report)
{
    size_t index, left = 0, repairable = 0;
    const json_t *finding;

    json_array_foreach (json_object_get(report, "findings"), index, finding) {
        bool is_left = !json_is_true(json_object_get(finding, "repaired"));
        left += is_left;
        repairable += is_left && json_is_true(json_object_get(finding, "repairable"));
    }
    if (json_is_true(json_object_get(report, "more")))
        return client_fail(&call->error, -EBUSY,
                           "there are more differences than these; mend some, and check again");
    if (!left && json_array_size(json_object_get(report, "skipped_nodes")))
        return client_fail(&call->error, -EAGAIN,
                           "nodes that do not answer, and were not checked: %zu",
                           json_array_size(json_object_get(report, "skipped_nodes")));
    if (left)
        return client_fail(&call->error, -EBUSY,
                           "differences left: %zu, of which --repair mends %zu", left, repairable);
    return 0;
}

static int delete_orphans(struct invocation *call)
{
    int r = 0;

    for (const char *const *id = call->line->values[OPTION_DELETE_ORPHAN]; r >= 0 && *id; id++)
        r = client_call(&call->client, "DELETE",
                        CLIENT_QUERY(CLIENT_PATH("orphans", *id), "node",
                                     option_value(call->line, OPTION_NODE)),
                        NULL, NULL, &call->error);
    return r;
}

static int check(struct invocation *call)
{
    json_auto_t *body = json_pack("{s:b}", "repair", switch_is_on(call, OPTION_REPAIR)),
                *report = NULL;
    int r = delete_orphans(call);

    if (r >= 0)
        r = client_call(&call->client, "POST", CLIENT_PATH("checks"), body, &report, &call->error);
    if (r < 0)
        return r;
    if (call->json)
        json_print(report);
    else if (json_array_size(json_object_get(report, "findings")))
        table_print(columns, json_object_get(report, "findings"));
    else
        terminal_note("the catalog and the pools agree");
    return judge(call, report);
}

static const struct command command = {
    .summary = "Compares the catalog with the storage nodes and their pools.",
    .details = "It exits with 4 if differences are left. Only --delete-orphan deletes data.",
    .optional = WITH(REPAIR) | WITH(DELETE_ORPHAN) | WITH(NODE),
    .run = check,
};

const struct command_group check_group = {"check", "whether the catalog and the pools agree",
                                          &command, 1};
