/* What can only be listed: nodes and sessions. */
#include "cli/request.h"

static int list_nodes(struct invocation *call)
{
    static const struct column columns[] = {
        {"ID", .key = "id"},
        {"VERSION", .key = "version"},
        {"REACHABLE", .key = "reachable"},
        {"RDMA", .key = "rdma.address"},
        {"PORT", .key = "rdma.port"},
        {"KEYS", .key = "rdma.keys"},
        {"UP", .key = "rdma.up"},
        {"NBD", .key = "nbd.host"},
        {"NBD-PORT", .key = "nbd.port"},
        {"NBD-SOCKET", .key = "nbd.path"},
        {0},
    };

    return request_list(call, CLIENT_PATH("nodes"), columns);
}

static int list_sessions(struct invocation *call)
{
    static const struct column columns[] = {
        {"ID", .key = "id"},
        {"HOST", .key = "host"},
        {"PROTOCOL", .key = "protocol"},
        {"NODE", .key = "node_id"},
        {"DEDICATED", .key = "dedicated"},
        {"STATE", .key = "state"},
        {0},
    };

    return request_list(call, CLIENT_PATH("tenants", call->tenant, "sessions"), columns);
}

static const struct command node_list = {"list", NULL, "Lists the storage nodes.",
                                         .run = list_nodes};
static const struct command session_list = {"list", NULL, "Lists the tenant's sessions.",
                                            .needs_tenant = true, .run = list_sessions};

const struct command_group node_group = {"node", "storage nodes", &node_list, 1};
const struct command_group session_group = {"session", "a tenant's sessions", &session_list, 1};
