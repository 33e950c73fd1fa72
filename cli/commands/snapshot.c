#include "cli/commands/label_options.h"
#include "cli/commands/move.h"
#include "cli/core/wait.h"

#define SNAPSHOTS(call) "tenants", (call)->tenant, "snapshots"
#define SNAPSHOTS_OF(call, volume) "tenants", (call)->tenant, "volumes", volume, "snapshots"

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"VOLUME", .key = "volume_id"},
    {"SIZE", "size_bytes", .format = CELL_SIZE},
    {"POOL", .key = "pool"},
    {"STATE", .key = "state"},
    PROGRESS_COLUMN,
    {"HEALTH", .key = "health"},
    {"CREATED", .key = "created_at"},
    LABELS_COLUMN,
    {0},
};

static int create_snapshot(struct invocation *call)
{
    const char *volume = option_value(call->line, OPTION_VOLUME);
    json_auto_t *body = json_pack("{s:s}", "name", call->operand);
    int r = label_options(call, body);

    return r < 0 ? r
                 : request_and_wait(call, "POST", CLIENT_PATH(SNAPSHOTS_OF(call, volume)), body,
                                    "snapshots", columns);
}

static int list_snapshots(struct invocation *call)
{
    const char *volume = option_value(call->line, OPTION_VOLUME);

    return request_filtered(
        call, volume ? CLIENT_PATH(SNAPSHOTS_OF(call, volume)) : CLIENT_PATH(SNAPSHOTS(call)),
        columns);
}

static int show_snapshot(struct invocation *call)
{
    return request_show(call, CLIENT_PATH(SNAPSHOTS(call), call->operand), columns);
}

static int set_snapshot(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = label_options(call, body) ?: text_option(call, OPTION_RENAME, body, "name");

    if (r == 0 && !json_object_size(body))
        return usage_error(call, "nothing to set; pass --rename or --label");
    return r < 0 ? r
                 : request_change(call, "PATCH", CLIENT_PATH(SNAPSHOTS(call), call->operand),
                                  json_incref(body), columns);
}

static int move_snapshot(struct invocation *call)
{
    return request_move(call, "snapshots", columns);
}

static int cancel_snapshot_move(struct invocation *call)
{
    return cancel_move(call, "snapshots");
}

static int delete_snapshot(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH(SNAPSHOTS(call), call->operand));
}

static const struct command commands[] = {
    {"create", "NAME", "Takes a crash-consistent snapshot of a volume.", .required = WITH(VOLUME),
     .optional = WITH(LABEL) | WITH(NO_WAIT), .needs_tenant = true, .run = create_snapshot},
    {"list", NULL, "Lists the snapshots of the tenant, or of a volume.",
     .optional = WITH(VOLUME) | FILTER_OPTIONS, .needs_tenant = true, .run = list_snapshots},
    {"show", "NAME", "Shows a snapshot.", .needs_tenant = true, .run = show_snapshot},
    {"set", "NAME", "Changes a snapshot's name and labels.", .optional = WITH(RENAME) | WITH(LABEL),
     .needs_tenant = true, .run = set_snapshot},
    {"move", "NAME", "Moves a snapshot, by default to where its volume is.",
     .optional = PLACE_OPTIONS | WITH(NO_WAIT), .needs_tenant = true, .run = move_snapshot},
    {"cancel-move", "NAME", "Leaves a snapshot that is being moved where it was.",
     .needs_tenant = true, .run = cancel_snapshot_move},
    {"delete", "NAME", "Deletes a snapshot. Its clones are not harmed.", .needs_tenant = true,
     .run = delete_snapshot},
};

const struct command_group snapshot_group = {"snapshot", "snapshots of a tenant's volumes",
                                             commands, ARRAY_COUNT(commands)};
