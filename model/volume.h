/* Volumes and snapshots, which share a record and most of their life. */
#pragma once

#include "common/units.h"
#include "model/kind.h"
#include "model/labels.h"
#include "model/policy.h"
#include "model/storage_node.h"

#define VOLUME_UNIT_BYTES (4 * KIB)
#define VOLUME_MAX_BYTES (1024 * TIB)

/* Values of `last_failure`. */
#define MOVE_FAILED "move_failed"     /* a node has refused its move */
#define VOLUME_WAS_LOST "volume_lost" /* and a change has been recorded to tell its node */

/* volume.c has the legal changes. */
enum volume_state {
    VOLUME_CREATING,
    VOLUME_AVAILABLE,
    VOLUME_GROWING,
    VOLUME_ROLLING_BACK,
    VOLUME_MOVING,
    VOLUME_DELETED, /* but kept for a while, so that it can be restored */
    VOLUME_LOST,
    VOLUME_DELETING,
};

extern const char *const volume_state_names[];

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is ordered for the reader
struct volume {
    char id[ID_SIZE], tenant_id[ID_SIZE], node_id[ID_SIZE];
    char kind[WORD_SIZE]; /* "volume" or "snapshot" */
    char name[NAME_SIZE]; /* empty once it is deleted, or its creation has failed */
    char pool[NODE_TEXT_SIZE];
    uint64_t size_bytes, block_bytes;
    bool thick;
    enum volume_state state;
    char labels[LABELS_TEXT_SIZE];
    struct qos_settings qos;
    int64_t created_at;
    bool is_charged; /* it counts against its tenant's quota and its pool */

    char source_id[ID_SIZE]; /* what it was made from, which may be gone */
    char fill_from[ID_SIZE]; /* what the node has yet to copy into it */
    uint64_t percent;        /* of a copy or a move that is under way, or COUNT_UNSET */
    uint64_t revision;       /* counts its rollbacks */
    /* The generation at which it came to its node and pool, or 0 if it was made there. */
    uint64_t term;
    char last_failure[WORD_SIZE];

    /* Of a deleted volume that can still be restored. */
    char deleted_name[NAME_SIZE];
    int64_t deleted_at, purge_at;
    uint64_t purge_run_us;

    /* Derived. */
    char zone[NAME_SIZE], health[WORD_SIZE];
    char reported_health[WORD_SIZE]; /* what its node last said of it, unless that was "ok" */
    bool has_failed;
    uint64_t bytes_before_growth; /* 0 unless it is growing */
};

extern const struct record_type volume_type;

/* The defaults of a new volume or snapshot. */
struct volume volume_new(enum object_kind kind, const char *tenant_id);

/* The view of the REST API for an ID of either kind. */
static inline enum field_trait volume_view(const char *id)
{
    return kind_of(id) == KIND_SNAPSHOT ? SHOWN_FOR_SNAPSHOT : SHOWN;
}

/* A growth counts only once the node has confirmed it. */
static inline uint64_t volume_confirmed_bytes(const struct volume *volume)
{
    return volume->bytes_before_growth ?: volume->size_bytes;
}

/* The QoS that is in force. */
struct qos volume_qos(const struct volume *volume);

/* The move of a volume or a snapshot into another pool or onto another node. */
struct move {
    char id[ID_SIZE], volume_id[ID_SIZE];
    char from_node_id[ID_SIZE], from_pool[NODE_TEXT_SIZE];
    char to_node_id[ID_SIZE], to_pool[NODE_TEXT_SIZE];
    uint64_t ordered_us; /* of a tenant's moves that have yet to begin, the earliest goes first */
    uint64_t copied_bytes;
    bool is_copied;

    /* Derived from the volume. */
    char tenant_id[ID_SIZE], volume_node_id[ID_SIZE];
    uint64_t size_bytes, block_bytes;
    bool thick, has_data;
};

extern const struct record_type move_type;
