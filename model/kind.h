/* The kinds of object. An object's ID starts with the prefix of its kind. */
#pragma once

#include "common/id.h"

enum object_kind {
    KIND_NONE, /* the text is no ID, or an ID of something else */
    KIND_VOLUME,
    KIND_SNAPSHOT,
    KIND_MOVE,
    KIND_SESSION,
    KIND_ATTACHMENT,
    KIND_TENANT,
    KIND_POLICY,
    KIND_POOL_SETTINGS,
    KIND_HOST,
    KIND_TOKEN,
    KIND_NODE,
    KIND_COUNT,
};

enum object_kind kind_of(const char *id);

/* For messages: "volume", "QoS policy". */
const char *kind_name(enum object_kind kind);

/* What the IDs start with: "vol". */
const char *kind_prefix(enum object_kind kind);

/* Its place in the node protocol: "volumes". NULL for a kind that nodes are not told of. */
const char *kind_collection(enum object_kind kind);

void kind_new_id(enum object_kind kind, char id[ID_SIZE]);

static inline bool kind_is_volume_or_snapshot(enum object_kind kind)
{
    return kind == KIND_VOLUME || kind == KIND_SNAPSHOT;
}
