/* A storage node, as the catalog knows it. */
#pragma once

#include "common/net/endpoint.h"
#include "common/text.h"
#include "model/field.h"
#include "model/protocol.h"

enum {
    NODES_MAX = 1000,
    NODE_TEXT_MAX_BYTES = 200, /* of a word in a node's status, such as a pool's name */
    NODE_TEXT_SIZE = NODE_TEXT_MAX_BYTES + 1,
    LISTENERS_TEXT_SIZE = 4096,
    NODE_PIN_SIZE = 48,
};

/* Why a node that answers is out of service. */
#define NODE_MISMATCHED "catalog_mismatch"
#define NODE_INCOMPATIBLE "incompatible"

enum node_state {
    NODE_ACTIVE,
    NODE_CORDONED, /* it takes no new volumes */
    NODE_DRAINING,
    NODE_RETIRED,
};

extern const char *const node_state_names[];

struct storage_node {
    char id[ID_SIZE], name[NAME_SIZE], zone[NAME_SIZE];
    char address[ENDPOINT_TEXT_SIZE]; /* empty for the node on the local socket */
    char pin[NODE_PIN_SIZE];          /* of its key */
    enum node_state state;

    /* As it has last reported them. Each list of listeners is JSON. */
    char version[NODE_TEXT_SIZE];
    uint64_t protocol;
    char listeners[LISTENER_KIND_COUNT][LISTENERS_TEXT_SIZE];
    bool is_database_full;

    bool reachable; /* it answers, and is in service */
    char out_of_service_reason[WORD_SIZE];
    uint64_t unverified_since; /* a generation, or COUNT_UNSET; see api/catalog/freshness.h */
    bool unadopted;

    uint64_t volumes; /* derived */
};

extern const struct record_type node_type;

/* The defaults of a node that has not reported yet. */
struct storage_node node_new(const char *id);

/* Whether it answers, in service or not. */
static inline bool node_answers(const struct storage_node *node)
{
    return node->reachable || *node->out_of_service_reason;
}

/* Whether it has confirmed that the catalog is current. */
static inline bool node_is_verified(const struct storage_node *node)
{
    return node->unverified_since == COUNT_UNSET && !node->unadopted;
}

static inline bool node_serves(const struct storage_node *node, enum protocol protocol)
{
    return !text_equals(node->listeners[protocol_listeners(protocol)], "[]");
}

/* Returns a new array of its listeners for the protocol, or NULL without memory. */
json_t *node_listeners(const struct storage_node *node, enum protocol protocol);

/* For an item of that array. */
bool listener_requires_tls(const json_t *listener);
bool listener_needs_fused_reads(const json_t *listener);
