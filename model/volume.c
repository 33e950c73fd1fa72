#include "model/volume.h"

#include <time.h>

#include "quota/qos_json.h"

const char *const volume_state_names[] = {
    "creating", "available", "growing",  "rolling_back", "moving",
    "deleted",  "lost",      "deleting", NULL,
};

/* A creation, a growth or a rollback ends when the node has confirmed it, or has confirmed its
 * undo. A volume that is `deleting` stays until the node has confirmed that too. */
#define ENDS (STATE(VOLUME_LOST) | STATE(VOLUME_DELETING))
static const unsigned next_states[] = {
    [VOLUME_CREATING] = STATE(VOLUME_AVAILABLE) | ENDS,
    [VOLUME_AVAILABLE] = STATE(VOLUME_GROWING) | STATE(VOLUME_ROLLING_BACK) | STATE(VOLUME_MOVING) |
                         STATE(VOLUME_DELETED) | ENDS,
    [VOLUME_GROWING] = STATE(VOLUME_AVAILABLE) | ENDS,
    [VOLUME_ROLLING_BACK] = STATE(VOLUME_AVAILABLE) | ENDS,
    [VOLUME_MOVING] = STATE(VOLUME_AVAILABLE) | ENDS,
    [VOLUME_DELETED] = STATE(VOLUME_AVAILABLE) | STATE(VOLUME_MOVING) | ENDS,
    [VOLUME_LOST] = STATE(VOLUME_DELETING),
    [VOLUME_DELETING] = 0,
};

struct volume volume_new(enum object_kind kind, const char *tenant_id)
{
    struct volume volume = {
        .labels = NO_LABELS, .percent = COUNT_UNSET, .is_charged = true, .created_at = time(NULL)};

    kind_new_id(kind, volume.id);
    TEXT_SET(volume.kind, kind_name(kind));
    TEXT_SET(volume.tenant_id, tenant_id);
    return volume;
}

struct qos volume_qos(const struct volume *volume)
{
    return qos_resolve(&volume->qos.of_policy, &volume->qos.own, volume->size_bytes);
}

static json_t *show_size(const void *volume)
{
    return json_integer(volume_confirmed_bytes(volume));
}

static json_t *show_source(const void *record)
{
    const char *id = ((const struct volume *)record)->source_id;

    return *id ? json_pack("{ss}", kind_name(kind_of(id)), id) : json_null();
}

static json_t *show_source_id(const void *record)
{
    const char *id = ((const struct volume *)record)->source_id;

    return *id ? json_string(id) : json_null();
}

static json_t *show_effective_qos(const void *volume)
{
    const struct qos qos = volume_qos(volume);

    return qos_to_json(&qos);
}

enum {
    FOR_BOTH = SHOWN | SHOWN_FOR_SNAPSHOT,
    FOR_ALL = FOR_BOTH | SHOWN_FOR_DELETED,
};

#define RECORD struct volume

static const struct field volume_fields[] = {
    {FIELD(id, TEXT, FOR_ALL | IMPLIED)},
    {FIELD(kind, TEXT, IMPLIED)},
    {FIELD(node_id, TEXT, FOR_BOTH | IMPLIED)},
    {FIELD(zone, TEXT, DERIVED | NULLABLE | FOR_BOTH)},
    {FIELD(name, NAME, NULLABLE | FOR_BOTH | SETTABLE)},
    {FIELD(deleted_name, TEXT, NULLABLE | SHOWN_FOR_DELETED), .shown_as = "name"},
    {FIELD(tenant_id, TEXT, FOR_ALL)},
    {FIELD(size_bytes, COUNT, SENT)},
    {FIELD(bytes_before_growth, COUNT, DERIVED | NULLABLE | SENT), .sent_as = "confirmed_bytes",
     .sent_since = 2},
    {COMPUTED("size_bytes", show_size, FOR_ALL)},
    {FIELD(block_bytes, COUNT, FOR_BOTH | SENT_IF_SET)},
    {FIELD(pool, TEXT, FOR_ALL | SENT)},
    {FIELD(state, CHOICE, FOR_BOTH | IMPLIED), .choices = volume_state_names,
     .next_states = next_states},
    {FIELD(percent, OPTIONAL_COUNT, FOR_BOTH | NOT_IN_ETAG | TRANSIENT),
     .shown_as = "progress_percent"},
    {FIELD(labels, LABELS, FOR_ALL | SETTABLE)},
    {FIELD(created_at, TIME, FOR_BOTH)},
    {FIELD(thick, FLAG, SHOWN | SET_AT_CREATION | SENT)},
    {FIELD(source_id, TEXT, NULLABLE)},
    {COMPUTED("source", show_source, SHOWN)},
    {COMPUTED("volume_id", show_source_id, SHOWN_FOR_SNAPSHOT)},
    {FIELD(fill_from, TEXT, NULLABLE | SENT | TRANSIENT), .sent_as = "source"},
    {FIELD(last_failure, TEXT, NULLABLE | FOR_BOTH)},
    {FIELD(deleted_at, TIME, NULLABLE | SHOWN_FOR_DELETED)},
    {FIELD(purge_at, TIME, NULLABLE | SHOWN_FOR_DELETED)},
    {FIELD(purge_run_us, COUNT, NULLABLE | IMPLIED)},
    {FIELD(health, TEXT, DERIVED | FOR_ALL | NOT_IN_ETAG)},
    {FIELD(reported_health, TEXT, DERIVED)},
    {FIELD(has_failed, FLAG, DERIVED | SENT_IF_SET), .sent_as = "failed", .sent_since = 2},
    QOS_SETTINGS_FIELDS(SENT_IF_SET),
    {COMPUTED("effective_qos", show_effective_qos, SHOWN)},
    {FIELD(revision, COUNT, SENT)},
    {FIELD(term, COUNT, SENT_IF_SET)},
    {FIELD(is_charged, FLAG, IMPLIED)},
};

const struct record_type volume_type = RECORD_TYPE(volume_fields);

#undef RECORD
#define RECORD struct move

/* The message has the target make an empty volume. An adoption ends the moves that it meets. */
static const struct field move_fields[] = {
    {FIELD(id, TEXT, TRANSIENT)},
    {FIELD(volume_id, TEXT, TRANSIENT)},
    {FIELD(from_node_id, TEXT, TRANSIENT)},
    {FIELD(from_pool, TEXT, TRANSIENT)},
    {FIELD(to_node_id, TEXT, TRANSIENT)},
    {FIELD(to_pool, TEXT, TRANSIENT | SENT), .sent_as = "pool"},
    {FIELD(ordered_us, COUNT, TRANSIENT)},
    {FIELD(copied_bytes, COUNT, TRANSIENT)},
    {FIELD(is_copied, FLAG, TRANSIENT)},
    {FIELD(tenant_id, TEXT, DERIVED | SENT), .sent_as = "about.tenant_id"},
    {FIELD(volume_node_id, TEXT, DERIVED)},
    {FIELD(size_bytes, COUNT, DERIVED | SENT)},
    {FIELD(block_bytes, COUNT, DERIVED | SENT_IF_SET)},
    {FIELD(thick, FLAG, DERIVED | SENT)},
    {FIELD(has_data, FLAG, DERIVED | SENT)},
};

const struct record_type move_type = RECORD_TYPE(move_fields);
