#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "cli/core/request.h"
#include "common/http/client.h"
#include "common/macros.h"
#include "common/net/endpoint.h"
#include "common/net/pinned_key.h"

#define DEFAULT_CONTROL_SOCKET "/run/berth-blockd/node.sock"

static const struct column columns[] = {
    {"ID", .key = "id"},
    {"VERSION", .key = "version"},
    {"REACHABLE", .key = "reachable"},
    {"RDMA", .key = "rdma.address"},
    {"PORT", .key = "rdma.port"},
    {"KEYS", .key = "rdma.keys"},
    {"UP", .key = "rdma.up"},
    {"NVME", .key = "nvme.address"},
    {"NVME-PORT", .key = "nvme.port"},
    {"NVME-TCP", .key = "nvme_tcp.address"},
    {"TCP-PORT", .key = "nvme_tcp.port"},
    {"TCP-TLS", .key = "nvme_tcp.tls"},
    {"NBD", .key = "nbd.host"},
    {"NBD-PORT", .key = "nbd.port"},
    {"NBD-SOCKET", .key = "nbd.path"},
    {"NAME", .key = "name"},
    {"ZONE", .key = "zone"},
    {"STATE", .key = "state"},
    {"HEALTH", .key = "health"},
    {"VOLUMES", .key = "volumes"},
    {"ADDRESS", .key = "address"},
    {0},
};

static int list_nodes(struct invocation *call)
{
    return request_list(call, CLIENT_PATH("nodes"), columns);
}

static int show_node(struct invocation *call)
{
    return request_show(call, CLIENT_PATH("nodes", call->operand), columns);
}

static int list_workers(struct invocation *call)
{
    static const struct column worker_columns[] = {
        {"WORKER", .key = "index"},
        {"LOAD%", .key = "load_percent"},
        {"SESSIONS", .key = "sessions"},
        {"CPUS", .key = "cpus"},
        {0},
    };
    json_auto_t *reply = NULL;
    int r = client_call(&call->client, "GET", CLIENT_PATH("nodes", call->operand, "workers"), NULL,
                        &reply, &call->error);

    if (r < 0)
        return r;
    print_items(call, json_object_get(reply, "workers"), worker_columns);
    return 0;
}

static int set_node(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = text_option(call, OPTION_RENAME, body, "name")
                ?: text_option(call, OPTION_ZONE, body, "zone");

    if (r == 0 && !json_object_size(body))
        return usage_error(call, "nothing to set; pass --rename or --zone");
    if (json_text_is(body, "zone", "none"))
        json_object_set_new(body, "zone", json_null());
    return r
               ?: request_change(call, "PATCH", CLIENT_PATH("nodes", call->operand),
                                 json_incref(body), columns);
}

static int set_state(struct invocation *call, const char *state)
{
    return request_change(call, "PATCH", CLIENT_PATH("nodes", call->operand),
                          json_pack("{ss}", "state", state), columns);
}

static int cordon_node(struct invocation *call)
{
    return set_state(call, "cordoned");
}

static int uncordon_node(struct invocation *call)
{
    return set_state(call, "active");
}

static int drain_node(struct invocation *call)
{
    return set_state(call, "draining");
}

static int retire_node(struct invocation *call)
{
    const char *force = switch_is_on(call, OPTION_FORCE) ? "true" : NULL;

    return client_call(&call->client, "DELETE",
                       CLIENT_QUERY(CLIENT_PATH("nodes", call->operand), "force", force), NULL,
                       NULL, &call->error);
}

/* Has the node on this machine trust the API's key, and gives its status. */
static int prepare_node(struct invocation *call, json_t *offer, const char *address,
                        json_t **status)
{
    AUTO(http_answer_done) struct http_answer answer = {0};
    json_auto_t *body = json_pack("{ss ss ss}", "epoch", json_text(offer, "epoch"), "pin",
                                  json_text(offer, "pin"), "address", address);
    char server[PATH_MAX + 8];
    struct error error;

    snprintf(server, sizeof(server), "unix:%s",
             option_value(call->line, OPTION_CONTROL) ?: DEFAULT_CONTROL_SOCKET);
    int r = http_client_call(&(struct http_call){server, "PUT", "/v1/membership", .body = body,
                                                 .timeout_ms = CLIENT_TIMEOUT_MS},
                             &answer, &error);
    if (r < 0)
        return client_fail(&call->error, r,
                           "%s; run this as root on the storage server, with berth-blockd running",
                           error.text);
    if (answer.status != 200)
        return client_fail(&call->error, answer.status == 400 ? -EINVAL : -EBUSY,
                           "berth-blockd refuses: %s", json_text(answer.body, "detail"));
    *status = json_incref(answer.body);
    return 0;
}

static int read_address(struct invocation *call, char address[ENDPOINT_TEXT_SIZE])
{
    const char *text = option_value(call->line, OPTION_ADDRESS);
    union endpoint endpoint;

    if (endpoint_parse(text, PEER_DEFAULT_PORT, &endpoint) < 0)
        return usage_error(
            call, "--address takes a numeric IP or IP:PORT of this machine, not '%s'", text);
    endpoint_format(address, &endpoint);
    return 0;
}

static int join_node(struct invocation *call)
{
    json_auto_t *empty = json_object(), *offer = NULL, *status = NULL, *body = NULL;
    char address[ENDPOINT_TEXT_SIZE];
    struct utsname machine;
    int r = read_address(call, address)
                ?: client_call(&call->client, "POST", CLIENT_PATH("join-offers"), empty, &offer,
                               &call->error);

    if (r >= 0)
        r = prepare_node(call, offer, address, &status);
    if (r < 0)
        return r;
    uname(&machine);
    body =
        json_pack("{ss ss ss ss}", "id", json_text(status, "id"), "pin", json_text(status, "pin"),
                  "address", address, "name", call->operand ?: machine.nodename);
    return text_option(call, OPTION_ZONE, body, "zone")
               ?: request_change(call, "POST", CLIENT_PATH("nodes"), json_incref(body), columns);
}

static const struct command commands[] = {
    {"list", NULL, "Lists the storage nodes.", .run = list_nodes},
    {"show", "NAME", "Shows a node.", .run = show_node},
    {"workers", "NAME", "Lists a node's workers, with their load, sessions and CPUs.",
     .run = list_workers},
    {"join", "[NAME]",
     "Adds the storage node on this machine to the cluster, by default under its host name.",
     "Needs root, and a token from `berthctl token create --role join`. From then on the node\n"
     "listens for berth-api at --address. Run it again to change that.",
     .required = WITH(ADDRESS), .optional = WITH(ZONE) | WITH(CONTROL), .run = join_node},
    {"set", "NAME", "Changes a node's name or zone.", "The zone 'none' removes it.",
     .optional = WITH(RENAME) | WITH(ZONE), .run = set_node},
    {"cordon", "NAME", "Places no further volumes on a node.", .run = cordon_node},
    {"drain", "NAME", "Cordons a node, and moves its volumes to others in the background.",
     "Those in Ceph go at once, and the others when they are detached. `node show` counts what is "
     "left.",
     .run = drain_node},
    {"uncordon", "NAME", "Ends a cordon or a drain.", .run = uncordon_node},
    {"retire", "NAME", "Removes an empty or dead node for good.",
     "It refuses a dead node that has volumes; --force gives those up for lost. Power it off "
     "first.",
     .optional = WITH(FORCE), .run = retire_node},
};

const struct command_group node_group = {"node", "storage nodes", commands, ARRAY_COUNT(commands)};
