#include <errno.h>
#include <string.h>

#include "cli/core/request.h"

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"CPUS", .key = "cpus"},
    {"CREATED", .key = "created_at"},
    {"PROTOCOLS", .key = "abilities.protocols"},
    {"NVME-AUTH", .key = "abilities.nvme_authentication"},
    {"NVME-TLS", .key = "abilities.nvme_tls"},
    {"FUSED-READS", .key = "abilities.fused_reads"},
    {0},
};

/* Takes over the body. */
static int send_host(struct invocation *call, const char *method, struct client_path path,
                     json_t *body)
{
    json_auto_t *owned = body;
    uint64_t cpus;

    if (switch_is_on(call, OPTION_CPUS)) {
        int r = count_option(call, OPTION_CPUS, &cpus);
        if (r < 0)
            return r;
        json_object_set_new(owned, "cpus", json_integer(cpus));
    }
    return request_change(call, method, path, json_incref(owned), columns);
}

static int add_host(struct invocation *call)
{
    return send_host(call, "POST", CLIENT_PATH("hosts"), json_pack("{s:s}", "name", call->operand));
}

static int set_host(struct invocation *call)
{
    return send_host(call, "PATCH", CLIENT_PATH("hosts", call->operand), json_object());
}

static int list_hosts(struct invocation *call)
{
    /* $BERTH_TENANT alone must not hide hosts from the operator. */
    if (!switch_is_on(call, OPTION_TENANT)) {
        int r = request_list(call, CLIENT_PATH("hosts"), columns);
        if (r == 0 || !call->tenant || !client_error_is(&call->error, "forbidden"))
            return r;
    }
    return request_list(call, CLIENT_PATH("tenants", call->tenant, "hosts"), columns);
}

static int set_permission(struct invocation *call, const char *method, const json_t *body)
{
    return client_call(&call->client, method,
                       CLIENT_PATH("hosts", call->operand, "tenants", call->tenant), body, NULL,
                       &call->error);
}

static json_t *describe_nvme_access(const struct command_line *line)
{
    const char *const *address = line->values[OPTION_NVME_ADDRESS];
    const char *nqn = option_value(line, OPTION_NVME_HOST_NQN);
    json_auto_t *addresses = json_array();

    if (strcmp(*address, "none") == 0 && !address[1] && !nqn)
        return json_null();
    for (; *address; address++) {
        if (json_array_append_new(addresses, json_string(*address)) < 0)
            return NULL;
    }
    return nqn ? json_pack("{sO ss}", "addresses", addresses, "host_nqn", nqn)
               : json_pack("{sO}", "addresses", addresses);
}

static int allow_tenant(struct invocation *call)
{
    if (!switch_is_on(call, OPTION_NVME_ADDRESS))
        return switch_is_on(call, OPTION_NVME_HOST_NQN)
                   ? usage_error(call, "--nvme-host-nqn needs --nvme-address")
                   : set_permission(call, "PUT", NULL);
    json_auto_t *body = json_pack("{so}", "nvme_access", describe_nvme_access(call->line));
    return body ? set_permission(call, "PUT", body) : usage_error(call, NOT_TEXT);
}

static int deny_tenant(struct invocation *call)
{
    return set_permission(call, "DELETE", NULL);
}

static int remove_host(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH("hosts", call->operand));
}

static const struct command commands[] = {
    {"add", "NAME", "Registers a compute host.", .optional = WITH(CPUS), .run = add_host},
    {"set", "NAME", "Records how many CPUs a host has.", .required = WITH(CPUS), .run = set_host},
    {"list", NULL, "Lists the hosts; with --tenant, those that the tenant may attach to.",
     .run = list_hosts},
    {"allow", "NAME", "Lets the tenant attach volumes to the host.",
     "With --nvme-address, the host's NVMe sessions of that tenant need no secret. That is for "
     "hosts\n"
     "that cannot authenticate, and is only as safe as the addresses on your fabric are.",
     .optional = WITH(NVME_ADDRESS) | WITH(NVME_HOST_NQN), .needs_tenant = true,
     .run = allow_tenant},
    {"deny", "NAME", "Withdraws that, once the tenant has no attachments there.",
     .needs_tenant = true, .run = deny_tenant},
    {"remove", "NAME", "Removes a host that has no attachments, and its tokens.",
     .run = remove_host},
};

const struct command_group host_group = {"host", "compute hosts, and which tenants may use them",
                                         commands, ARRAY_COUNT(commands)};
