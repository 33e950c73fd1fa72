#include "cli/attach.h"
#include "cli/image/image.h"
#include "cli/qos.h"

#define VOLUMES(call) "tenants", (call)->tenant, "volumes"
#define ATTACH_OPTIONS (WITH(HOST) | WITH(PROTOCOL) | WITH(MODE) | WITH(DEDICATED))

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"SIZE", "size_bytes", .format = CELL_SIZE},
    {"POOL", .key = "pool"},
    {"STATE", .key = "state"},
    {"CREATED", .key = "created_at"},
    QOS_COLUMNS,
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

static int create_volume(struct invocation *call)
{
    const char *pool = option_value(call->line, OPTION_POOL);
    uint64_t bytes;
    int r = size_option(call, OPTION_SIZE, &bytes);

    if (r < 0)
        return r;
    json_auto_t *body = json_pack(pool ? "{s:s, s:I, s:s}" : "{s:s, s:I}", "name", call->operand,
                                  "size_bytes", (json_int_t)bytes, "pool", pool);
    r = qos_options(call, body);
    return r < 0 ? r
                 : request_change(call, "POST", CLIENT_PATH(VOLUMES(call)), json_incref(body),
                                  columns);
}

static int set_volume(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = qos_options(call, body);

    if (r == 0 && !json_object_size(body))
        return usage_error(call, "nothing to set; pass --qos or --policy");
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
    return request_list(call, CLIENT_PATH(VOLUMES(call)), columns);
}

static int show_volume(struct invocation *call)
{
    return request_show(call, CLIENT_PATH(VOLUMES(call), call->operand), columns);
}

static int delete_volume(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH(VOLUMES(call), call->operand));
}

static int list_attachments(struct invocation *call)
{
    return request_list(call, CLIENT_PATH(VOLUMES(call), call->operand, "attachments"),
                        attachment_columns);
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a volume, which reads as zeros.", .required = WITH(SIZE),
     .optional = WITH(POOL) | QOS_OPTIONS, .needs_tenant = true, .run = create_volume},
    {"list", NULL, "Lists the tenant's volumes.", .needs_tenant = true, .run = list_volumes},
    {"show", "NAME", "Shows a volume.", .needs_tenant = true, .run = show_volume},
    {"set", "NAME", "Changes a volume's QoS.", .optional = QOS_OPTIONS, .needs_tenant = true,
     .run = set_volume},
    {"usage", "NAME", "Shows a volume's rates and latencies.", .needs_tenant = true,
     .run = show_usage},
    {"delete", "NAME", "Deletes a volume that has no attachments, and its data.",
     .needs_tenant = true, .run = delete_volume},
    {"map", "NAME", "Attaches a volume, maps it on this machine and prints the device.",
     "Needs root. It waits up to 45 s for the host's previous session to end; --force cuts\n"
     "that session off instead, with all its volumes.",
     .optional = ATTACH_OPTIONS | WITH(FORCE), .needs_tenant = true, .run = map_volume},
    {"unmap", "NAME", "Flushes and unmaps a volume on this machine, then detaches it.",
     "Needs root. It refuses a device that is in use or cannot be flushed; --force unmaps it\n"
     "anyway, which can lose writes.",
     .optional = WITH(HOST) | WITH(FORCE), .needs_tenant = true, .run = unmap_volume},
    {"attach", "NAME", "Attaches a volume and prints the line for map_device, or the NBD URI.",
     "Both hold a credential. Without --host, an NBD attachment has a name, by default its mode.",
     .optional = ATTACH_OPTIONS | WITH(NAME), .needs_tenant = true, .run = attach_volume},
    {"detach", "NAME", "Ends the attachment of a host, or a named one. Its further IO fails.",
     "It refuses while that attachment is mapped on this machine; --force detaches anyway.",
     .optional = WITH(HOST) | WITH(NAME) | WITH(FORCE), .needs_tenant = true, .run = detach_volume},
    {"import", "NAME", "Fills a volume from a raw image, and creates it if it is missing.",
     "A new volume is as large as the image, or as --size. It refuses a volume that holds data;\n"
     "--force replaces all of that.",
     .required = WITH(FILE), .optional = WITH(SIZE) | WITH(POOL) | WITH(RAW) | WITH(FORCE),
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
