#include "cli/commands/label_options.h"
#include "cli/commands/move.h"
#include "cli/commands/qos_options.h"
#include "cli/commands/volume_attach.h"
#include "cli/core/wait.h"
#include "cli/image/image.h"
#include "cli/output/terminal.h"
#include "common/id.h"

#define VOLUMES(call) "tenants", (call)->tenant, "volumes"
#define DELETED(call) "tenants", (call)->tenant, "deleted-volumes"
#define ATTACH_OPTIONS (WITH(HOST) | WITH(PROTOCOL) | WITH(MODE) | WITH(DEDICATED))

/* The columns that fit on one line of a list. */
#define MAIN_COLUMNS                                                                               \
    {"NAME", .key = "name"}, {"ID", .key = "id"}, {"SIZE", "size_bytes", .format = CELL_SIZE},     \
        {"POOL", .key = "pool"}, {"STATE", .key = "state"}, PROGRESS_COLUMN,                       \
        {"HEALTH", .key = "health"}, {"ATTACHED", "attachments.host", .sibling = "name"},          \
        QOS_COLUMNS, LABELS_COLUMN

static const struct column list_columns[] = {MAIN_COLUMNS, {0}};

static const struct column columns[] = {
    MAIN_COLUMNS,
    {"NODE", .key = "node_id"},
    {"ZONE", .key = "zone"},
    {"THICK", .key = "thick"},
    {"BLOCK", "block_bytes", .format = CELL_SIZE},
    {"SOURCE", "source.snapshot", .sibling = "volume"},
    {"CREATED", .key = "created_at"},
    {"LAST FAILURE", .key = "last_failure"},
    {0},
};

static const struct column deleted_columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"SIZE", "size_bytes", .format = CELL_SIZE},
    {"POOL", .key = "pool"},
    {"HEALTH", .key = "health"},
    {"DELETED", .key = "deleted_at"},
    {"PURGE", .key = "purge_at"},
    LABELS_COLUMN,
    {0},
};

static const struct column attachment_columns[] = {
    {"ID", .key = "id"},
    {"HOST", .key = "host"},
    {"NAME", .key = "name"},
    {"PROTOCOL", .key = "protocol"},
    {"MODE", .key = "mode"},
    {"DEDICATED", .key = "dedicated"},
    {"STATE", .key = "state"},
    {"SESSION", .key = "session_id"},
    {0},
};

static int read_bytes(struct invocation *call, enum option_id id, json_t *body, const char *field)
{
    uint64_t bytes;

    if (!switch_is_on(call, id))
        return 0;
    int r = size_option(call, id, &bytes);
    if (r == 0)
        json_object_set_new(body, field, json_integer(bytes));
    return r;
}

static int read_source(struct invocation *call, json_t *body)
{
    json_auto_t *source = json_object();
    int r = text_option(call, OPTION_FROM_SNAPSHOT, source, "snapshot")
                ?: text_option(call, OPTION_FROM_VOLUME, source, "volume");

    if (r < 0)
        return r;
    if (json_object_size(source) > 1)
        return usage_error(call, "pass either --from-snapshot or --from-volume");
    if (json_object_size(source))
        json_object_set(body, "source", source);
    else if (!switch_is_on(call, OPTION_SIZE))
        return usage_error(call,
                           "--size SIZE is required without --from-snapshot or --from-volume");
    return 0;
}

static int create_volume(struct invocation *call)
{
    json_auto_t *body = json_pack("{s:s, s:o*}", "name", call->operand, "thick",
                                  switch_is_on(call, OPTION_THICK) ? json_true() : NULL);
    int r = label_options(call, body);

    if (r == 0)
        r = read_source(call, body) ?: read_bytes(call, OPTION_SIZE, body, "size_bytes");
    if (r == 0)
        r = read_bytes(call, OPTION_BLOCK_SIZE, body, "block_bytes");
    if (r == 0)
        r = place_options(call, body) ?: qos_options(call, body);
    return r < 0 ? r
                 : request_and_wait(call, "POST", CLIENT_PATH(VOLUMES(call)), body, "volumes",
                                    columns);
}

static int resize_volume(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = read_bytes(call, OPTION_SIZE, body, "size_bytes");

    if (r == 0)
        r = request_and_wait(call, "PATCH", CLIENT_PATH(VOLUMES(call), call->operand), body,
                             "volumes", columns);
    return r < 0 ? r : follow_growth(call);
}

static int roll_back_volume(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = text_option(call, OPTION_SNAPSHOT, body, "snapshot");

    return r < 0 ? r
                 : request_and_wait(call, "POST",
                                    CLIENT_PATH(VOLUMES(call), call->operand, "rollback"), body,
                                    "volumes", columns);
}

static int move_volume(struct invocation *call)
{
    return request_move(call, "volumes", columns);
}

static int cancel_volume_move(struct invocation *call)
{
    return cancel_move(call, "volumes");
}

static int set_volume(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = qos_options(call, body) ?: label_options(call, body);

    if (r == 0)
        r = text_option(call, OPTION_RENAME, body, "name");
    if (r == 0 && !json_object_size(body))
        return usage_error(call, "nothing to set; pass --rename, --label, --qos or --policy");
    return r < 0 ? r
                 : request_change(call, "PATCH", CLIENT_PATH(VOLUMES(call), call->operand),
                                  json_incref(body), columns);
}

static int show_usage(struct invocation *call)
{
    struct client_path path = CLIENT_PATH(VOLUMES(call), call->operand, "usage");
    json_auto_t *usage = NULL;

    if (call->json)
        return request_show(call, path, NULL);
    int r = client_call(&call->client, "GET", path, NULL, &usage, &call->error);
    if (r >= 0)
        print_io(usage);
    return r;
}

static int list_volumes(struct invocation *call)
{
    return request_filtered(call, CLIENT_PATH(VOLUMES(call)), list_columns);
}

static int show_volume(struct invocation *call)
{
    return request_show(call, CLIENT_PATH(VOLUMES(call), call->operand), columns);
}

/* Returns 1 and the ID of a deleted volume whose `key` is the operand, or 0. */
static int find_deleted(struct invocation *call, const char *key, char id[ID_SIZE])
{
    json_auto_t *deleted = NULL;
    int r = client_list(&call->client, CLIENT_PATH(DELETED(call)), &deleted, &call->error);
    const json_t *found = client_find_item(deleted, key, call->operand);

    snprintf(id, ID_SIZE, "%s", json_text(found, "id"));
    return r < 0 && r != -ENOENT ? r : found != NULL;
}

static int delete_volume(struct invocation *call)
{
    struct client_path path = CLIENT_PATH(VOLUMES(call), call->operand);
    bool purge = switch_is_on(call, OPTION_PURGE);
    char id[ID_SIZE];
    int r = request_delete(call, CLIENT_QUERY(path, "purge", purge ? "true" : NULL));

    if (r < 0 || !purge)
        return r;
    /* A deleted volume has given up its name, so --purge does not find it by that name. Say so, or
     * the user would think that its data is gone. */
    r = find_deleted(call, "name", id);
    if (r > 0)
        terminal_note("a deleted volume %s is still kept; `berthctl volume purge %s` removes it",
                      call->operand, id);
    return r;
}

static int list_deleted(struct invocation *call)
{
    return request_list(call, CLIENT_PATH(DELETED(call)), deleted_columns);
}

/* Only an ID will do, since several deleted volumes may have the same name. */
static int require_id(struct invocation *call)
{
    if (!id_is_valid(call->operand, NULL))
        return usage_error(call, "'%s' is not an ID; `berthctl volume deleted` lists them",
                           call->operand);
    return 0;
}

static int restore_volume(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = require_id(call) ?: text_option(call, OPTION_RENAME, body, "name");

    return r < 0
               ? r
               : request_change(call, "POST", CLIENT_PATH(DELETED(call), call->operand, "restore"),
                                json_incref(body), columns);
}

static int purge_volume(struct invocation *call)
{
    char id[ID_SIZE];
    int found = require_id(call) ?: find_deleted(call, "id", id);

    if (found < 0)
        return found;
    int r = client_call(&call->client, "DELETE", CLIENT_PATH(DELETED(call), call->operand), NULL,
                        NULL, &call->error);
    if (r >= 0 && !found)
        terminal_note("nothing to purge: no deleted volume has the ID %s", call->operand);
    return r;
}

static int clear_failure(struct invocation *call)
{
    return client_call(&call->client, "DELETE",
                       CLIENT_PATH(VOLUMES(call), call->operand, "failure"), NULL, NULL,
                       &call->error);
}

static int list_attachments(struct invocation *call)
{
    return request_list(call, CLIENT_PATH(VOLUMES(call), call->operand, "attachments"),
                        attachment_columns);
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a volume, which reads as zeros or as a copy of its source.",
     "It needs --size or a source, whose size is then the default.",
     .optional = WITH(SIZE) | PLACE_OPTIONS | WITH(FROM_SNAPSHOT) | WITH(FROM_VOLUME) |
                 WITH(THICK) | WITH(BLOCK_SIZE) | QOS_OPTIONS | WITH(LABEL) | WITH(NO_WAIT),
     .needs_tenant = true, .run = create_volume},
    {"list", NULL, "Lists the tenant's volumes.", .optional = WITH(POOL) | FILTER_OPTIONS,
     .needs_tenant = true, .run = list_volumes},
    {"show", "NAME", "Shows a volume.", .needs_tenant = true, .run = show_volume},
    {"set", "NAME", "Changes a volume's name, labels and QoS.",
     .optional = WITH(RENAME) | QOS_OPTIONS | WITH(LABEL), .needs_tenant = true, .run = set_volume},
    {"usage", "NAME", "Shows a volume's rates and latencies.", .needs_tenant = true,
     .run = show_usage},
    {"resize", "NAME", "Grows a volume, and its device if it is mapped on this machine.",
     "On any other host, `berthctl volume refresh` grows the device.", .required = WITH(SIZE),
     .optional = WITH(NO_WAIT), .needs_tenant = true, .run = resize_volume},
    {"refresh", "NAME", "Grows a volume's device on this machine to the volume's size.",
     "Needs root. It prints the device; grow the filesystem on it next.", .needs_tenant = true,
     .run = refresh_volume},
    {"rollback", "NAME", "Replaces the data of a detached volume with that of its snapshot.",
     .required = WITH(SNAPSHOT), .optional = WITH(NO_WAIT), .needs_tenant = true,
     .run = roll_back_volume},
    {"move", "NAME", "Moves a detached volume into another pool, zone or node.",
     "Its snapshots stay where they are, unless it stays in its Ceph pool.",
     .optional = PLACE_OPTIONS | WITH(NO_WAIT), .needs_tenant = true, .run = move_volume},
    {"cancel-move", "NAME", "Leaves a volume that is being moved where it was.",
     .needs_tenant = true, .run = cancel_volume_move},
    {"clear-failure", "NAME", "Lets a failed volume be attached again.",
     "It has to be detached. It may lack writes that were acknowledged, so check its contents.",
     .needs_tenant = true, .run = clear_failure},
    {"delete", "NAME", "Deletes a volume that has no attachments.",
     "If the tenant keeps deleted volumes, it can be restored for that long, unless purged.",
     .optional = WITH(PURGE), .needs_tenant = true, .run = delete_volume},
    {"deleted", NULL, "Lists the deleted volumes that can be restored.", .needs_tenant = true,
     .run = list_deleted},
    {"restore", "ID", "Brings a deleted volume back.", .optional = WITH(RENAME),
     .needs_tenant = true, .run = restore_volume},
    {"purge", "ID", "Removes a deleted volume's data now.", .needs_tenant = true,
     .run = purge_volume},
    {"map", "NAME", "Attaches a volume, maps it on this machine and prints the device.",
     "Needs root. It waits up to 45 s for the host's previous session to end; --force cuts\n"
     "that session off instead, with all its volumes. Over RNBD, --traffic-class becomes the\n"
     "default of every RoCE port of this machine.",
     .optional = ATTACH_OPTIONS | FUSED_READS_OPTIONS | WITH(TRAFFIC_CLASS) | WITH(FORCE),
     .needs_tenant = true, .run = map_volume},
    {"unmap", "NAME", "Flushes and unmaps a volume on this machine, then detaches it.",
     "Needs root. It refuses a device that is in use or cannot be flushed; --force unmaps it\n"
     "anyway, which can lose writes.",
     .optional = WITH(HOST) | WITH(FORCE), .needs_tenant = true, .run = unmap_volume},
    {"attach", "NAME", "Attaches a volume and prints how to reach it.",
     "That is the line for map_device, the arguments of `nvme connect` for each path, or the NBD\n"
     "URI. All hold a credential. Without --host, an NBD attachment has a name, by default its "
     "mode.",
     .optional = ATTACH_OPTIONS | WITH(FUSED_READS) | WITH(NAME), .needs_tenant = true,
     .run = attach_volume},
    {"detach", "NAME", "Ends the attachment of a host, or a named one. Its further IO fails.",
     "--all ends every attachment of the volume. It refuses while one to be ended is mapped on\n"
     "this machine; --force detaches anyway.",
     .optional = WITH(HOST) | WITH(NAME) | WITH(ALL) | WITH(FORCE), .needs_tenant = true,
     .run = detach_volume},
    {"import", "NAME", "Fills a volume from a disk image, and creates it if it is missing.",
     "It takes raw images, and qcow2 and others through qemu-img. A new volume gets the disk's "
     "size\n"
     "and the blocks that it needs. It refuses a volume that holds data; --force replaces all of "
     "that.",
     .required = WITH(FILE),
     .optional = WITH(SIZE) | WITH(POOL) | WITH(BLOCK_SIZE) | WITH(RAW) | WITH(FORCE),
     .needs_tenant = true, .run = import_volume},
    {"export", "NAME", "Copies a volume into a sparse raw image.",
     "It refuses a FILE that exists, and a volume that has a writer, whose image could be\n"
     "inconsistent; --force allows both.",
     .required = WITH(FILE), .optional = WITH(FORCE), .needs_tenant = true, .run = export_volume},
    {"attachments", "NAME", "Lists a volume's attachments.", .needs_tenant = true,
     .run = list_attachments},
};

const struct command_group volume_group = {"volume", "create, map and delete a tenant's volumes",
                                           commands, ARRAY_COUNT(commands)};
