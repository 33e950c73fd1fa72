#include "model/kind.h"

static const struct {
    const char *prefix, *name, *collection;
} kinds[KIND_COUNT] = {
    [KIND_VOLUME] = {"vol", "volume", "volumes"},
    [KIND_SNAPSHOT] = {"snp", "snapshot", "snapshots"},
    [KIND_MOVE] = {"mov", "move", "moves"},
    [KIND_SESSION] = {"ses", "session", "sessions"},
    [KIND_ATTACHMENT] = {"att", "attachment", "attachments"},
    [KIND_TENANT] = {"ten", "tenant", "tenants"},
    [KIND_POLICY] = {"qos", "QoS policy", "policies"},
    [KIND_POOL_SETTINGS] = {"pol", "pool", "pools"},
    [KIND_HOST] = {"hst", "host", NULL},
    [KIND_TOKEN] = {"tok", "token", NULL},
    [KIND_NODE] = {"nod", "node", NULL},
};

enum object_kind kind_of(const char *id)
{
    for (enum object_kind kind = KIND_NONE + 1; kind < KIND_COUNT; kind++) {
        if (id_is_valid(id, kinds[kind].prefix))
            return kind;
    }
    return KIND_NONE;
}

const char *kind_name(enum object_kind kind)
{
    return kinds[kind].name;
}

const char *kind_prefix(enum object_kind kind)
{
    return kinds[kind].prefix;
}

const char *kind_collection(enum object_kind kind)
{
    return kinds[kind].collection;
}

void kind_new_id(enum object_kind kind, char id[ID_SIZE])
{
    id_generate(id, kinds[kind].prefix);
}
