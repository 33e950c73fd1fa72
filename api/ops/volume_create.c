/* Creating volumes, clones and snapshots. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/placement.h"
#include "api/core/pool_space.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/http/auth.h"
#include "api/rest/nodes.h"
#include "api/rest/tenants.h"
#include "api/rest/volumes.h"
#include "common/clock.h"

enum {
    /* Failed creates cost no quota, so they need a bound of their own. */
    UNDONE_PER_TENANT_MAX = 64,
};

struct spec {
    bool is_snapshot;
    char *id; /* the request's, of that kind */
    const char *name;
    struct wish wish;
    char node_id[ID_SIZE]; /* for the wish */
    uint64_t size_bytes;   /* 0 for the source's */
    uint64_t block_bytes;  /* 0 for the source's or the pool's */
    bool thick;
    bool is_copy;                     /* of the source's data, which takes time */
    const char *source_kind, *source; /* as the client has named it; or NULL */
    char source_id[ID_SIZE];          /* empty if that does not exist */
    char labels[LABELS_TEXT_SIZE];
    struct settings settings;
};

static const char *kind_of(const struct spec *spec)
{
    return spec->is_snapshot ? "snapshot" : "volume";
}

static int read_source(struct request *request, struct json_fields *fields, struct spec *spec)
{
    struct json_fields source = json_field_object(fields, "source");
    const char *snapshot = NULL, *volume = NULL;

    json_field_string(&source, "snapshot", JSON_OPTIONAL, NAME_MAX_BYTES, &snapshot);
    json_field_string(&source, "volume", JSON_OPTIONAL, NAME_MAX_BYTES, &volume);
    json_fields_finish_nested(fields, &source);
    if (source.object && !snapshot == !volume)
        json_field_refuse(fields, "source", "must have either 'snapshot' or 'volume'");
    spec->source_kind = snapshot ? "snapshot" : "volume";
    spec->source = snapshot ?: volume;
    int r = spec->source
                ? access_find_stored(request, spec->source_kind, spec->source, spec->source_id)
                : 0;
    return r == -ENOENT ? 0 : r;
}

static void read_block_bytes(struct json_fields *fields, uint64_t *bytes)
{
    const json_t *field = json_field_any(fields, "block_bytes");

    *bytes = json_integer_value(field);
    if (field && *bytes != 512 && *bytes != 4096)
        json_field_refuse(fields, "block_bytes", "must be 512 or 4096");
}

static int read_volume_fields(struct request *request, struct json_fields *fields,
                              struct spec *spec)
{
    json_field_bool(fields, "thick", JSON_OPTIONAL, &spec->thick);
    read_block_bytes(fields, &spec->block_bytes);
    int r = placement_read(request, fields, &spec->wish, spec->node_id)
                ?: settings_read(request, fields, &spec->settings);
    if (r == 0)
        r = read_source(request, fields, spec);
    if (r < 0)
        return r;
    return volumes_read_size(request, fields, spec->source ? JSON_OPTIONAL : JSON_REQUIRED,
                             &spec->size_bytes);
}

static int read_spec(struct request *request, struct spec *spec)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", JSON_REQUIRED, &spec->name);
    r = labels_read(&fields, spec->labels);
    if (r == 0 && !spec->is_snapshot)
        r = read_volume_fields(request, &fields, spec);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

static bool is_where_wished(const struct wish *wish, const struct stored *stored)
{
    return (!wish->zone || strcmp(wish->zone, stored->zone) == 0) &&
           (!wish->node_id || strcmp(wish->node_id, stored->node_id) == 0);
}

/* A source may have been deleted since, and is then still known by its ID. */
static const char *find_difference(const struct spec *spec, const struct stored *found)
{
    if (strcmp(found->source_id, *spec->source_id ? spec->source_id : spec->source ?: "") != 0)
        return "another source";
    if (!is_where_wished(&spec->wish, found))
        return "another zone or node";
    if (found->thick != spec->thick)
        return "another 'thick'";
    if (spec->block_bytes && found->block_bytes != spec->block_bytes)
        return "another 'block_bytes'";
    if (strcmp(found->labels, spec->labels) != 0)
        return "other labels";
    return settings_are_equal(&found->settings, &spec->settings) ? NULL : "other QoS";
}

/* Checks that what has the name is what an earlier request for the same thing made. */
static int check_repeat(struct request *request, const struct spec *spec, bool *is_copying)
{
    struct stored found;
    int r = volumes_load(request, spec->id, &found) ?: volumes_require_unlost(request, &found);

    if (r != 0)
        return r;
    *is_copying = found.is_copying;
    if (strcmp(found.state, "deleting") == 0)
        return refuse(request, 409, "operation_in_progress",
                      "A %s named '%s' is being deleted. Repeat the request later.", kind_of(spec),
                      spec->name);
    if ((spec->size_bytes && found.size_bytes != spec->size_bytes) ||
        (spec->wish.pool && strcmp(found.pool, spec->wish.pool) != 0))
        return refuse(request, 409, "name_taken",
                      "The volume '%s' exists with %" PRIu64 " bytes in the pool '%s'.", spec->name,
                      found.size_bytes, found.pool);
    const char *difference = find_difference(spec, &found);
    if (difference)
        return refuse(request, 409, "name_taken", "The %s '%s' exists with %s.", kind_of(spec),
                      spec->name, difference);
    return 0;
}

/* Without reflinks, the copy would mix what was written before and after any instant. */
static int require_steady(struct request *request, const struct stored *source)
{
    struct pool_room room;
    int r = capacity_find_pool(request, source->node_id, source->pool, &room);

    if (r == 0)
        r = capacity_require_present(request, &room);
    if (r == 0 && !room.has_reflinks)
        r = catalog_has_row(request->db,
                            "SELECT 1 FROM attachments WHERE volume_id = $1 AND mode <> 'ro'",
                            SQL_TEXT(source->id));
    if (r > 0)
        return refuse(
            request, 409, "in_use",
            "The volume is attached for writing, and its pool '%s' has no reflinks. Detach "
            "it first; only a pool on XFS can snapshot or clone a volume in use.",
            source->pool);
    return r;
}

static int take_from_source(struct request *request, struct spec *spec, struct stored *source)
{
    if (!*spec->source_id)
        return refuse_missing(request, spec->source_kind, spec->source);
    int r = volumes_load_available(request, spec->source_id, "copied", source);
    if (r == 0)
        r = nodes_require(request, source->node_id);
    if (r == 0)
        r = volumes_require_unfailed(request, source->id);
    if (r < 0)
        return r;
    if (!is_where_wished(&spec->wish, source))
        return refuse(request, 400, "not_supported",
                      "A clone is made on its source's node, which is not the one or in the zone "
                      "that is asked for. Move it afterwards.");
    /* A partition table, and some filesystems, work only with the blocks that they were made on. */
    if (spec->block_bytes && spec->block_bytes != source->block_bytes)
        return refuse(request, 400, "not_supported",
                      "A clone has its source's 'block_bytes', which is %" PRIu64 ".",
                      source->block_bytes);
    spec->block_bytes = source->block_bytes;
    spec->wish.pool = spec->wish.pool ?: source->pool;
    spec->size_bytes = spec->size_bytes ?: source->size_bytes;
    if (spec->size_bytes < source->size_bytes)
        return refuse(request, 422, "size_unsupported",
                      "The field 'size_bytes' is below the source's %" PRIu64 ".",
                      source->size_bytes);
    return require_steady(request, source);
}

static int check_undone_count(struct request *request)
{
    uint64_t count;
    int r = sql_get_count(request->db, &count,
                          "SELECT count(*) FROM volumes WHERE tenant_id = $1 AND NOT is_charged"
                          " AND name IS NULL AND deleted_name IS NULL",
                          SQL_TEXT(request->tenant_id));

    if (r == 0 && count >= UNDONE_PER_TENANT_MAX)
        return refuse(request, 503, "node_unavailable",
                      "The storage node has yet to clean up after %d failed creates. Repeat the "
                      "request later.",
                      UNDONE_PER_TENANT_MAX);
    return r;
}

static int check_allowance(struct request *request, const struct spec *spec)
{
    struct quota_amounts needed = {.of[QUOTA_CAPACITY_BYTES] = spec->size_bytes};

    needed.of[spec->is_snapshot ? QUOTA_SNAPSHOTS : QUOTA_VOLUMES] = 1;
    int r = tenants_require_staying(request) ?: charges_check_quota(request, &needed);
    return r ?: check_undone_count(request);
}

static int insert(struct request *request, const struct spec *spec, const struct pool_room *room)
{
    char qos[QOS_TEXT_SIZE];

    return qos_format(qos, qos_to_json(&spec->settings.own))
               ?: sql_run(request->db,
                          "INSERT INTO volumes (id, kind, tenant_id, name, node_id, pool,"
                          " size_bytes, thick, created_at, qos, policy_id, labels, source_id,"
                          " fill_from, percent, block_bytes, state) VALUES ($1, $2, $3, $4, $5, $6,"
                          " $7, $8, $9, $10, $11, $12, $13, $13, $14, $15, 'creating')",
                          SQL_TEXT(spec->id), SQL_TEXT(kind_of(spec)), SQL_TEXT(request->tenant_id),
                          SQL_TEXT(spec->name), SQL_TEXT(room->node_id), SQL_TEXT(room->name),
                          SQL_INT(spec->size_bytes), SQL_BOOL(spec->thick), SQL_INT(time(NULL)),
                          SQL_TEXT(qos), sql_policy(&spec->settings), SQL_TEXT(spec->labels),
                          SQL_TEXT_IF_ANY(spec->source_id), SQL_INT_IF(spec->is_copy, 0),
                          SQL_INT(spec->block_bytes ?: room->block_bytes));
}

static int settle(struct request *request, const struct pool_room *room, void *context)
{
    const struct spec *spec = context;

    int r = capacity_check(request, room, spec->thick, spec->size_bytes, spec->size_bytes);
    r = r ?: insert(request, spec, room);
    r = r ?: charges_add(request->db, spec->id, 1, spec->size_bytes);
    r = r ?: admission_check_arrival(request, spec->id);
    r = r ?: holders_follow_volume(request->db, spec->id);
    return r ?: change_record(request->db, room->node_id, spec->id);
}

/* Even a cordoned node takes the snapshots and clones of what it has. */
static int settle_beside(struct request *request, struct spec *spec, const struct stored *source)
{
    struct pool_room room = {0}, of_source = {0};
    int r = capacity_find_pool(request, source->node_id, spec->wish.pool, &room)
                ?: capacity_find_pool(request, source->node_id, source->pool, &of_source);
    bool changes_pool = strcmp(room.name, source->pool) != 0;

    if (r == 0 && changes_pool && (*room.shared_id || *of_source.shared_id))
        return refuse(request, 400, "not_supported",
                      "Ceph clones only within a pool. Make the clone in '%s', and move it.",
                      source->pool);
    spec->is_copy = changes_pool || !room.has_reflinks || spec->thick || source->thick;
    if (r == 0 && spec->is_copy)
        r = volumes_require_copy_slot(request);
    return r ?: settle(request, &room, spec);
}

static int add(struct request *request, struct spec spec)
{
    struct stored source = {0};
    char id[ID_SIZE], *kept_id = spec.id;
    int r = (spec.source ? take_from_source(request, &spec, &source) : 0)
                ?: check_allowance(request, &spec);

    id_generate(id, spec.is_snapshot ? "snp" : "vol");
    spec.id = id;
    if (r == 0)
        r = spec.source ? settle_beside(request, &spec, &source)
                        : placement_try(request, spec.wish, settle, &spec);
    if (r < 0)
        return r;
    memcpy(kept_id, id, ID_SIZE);
    ownership_take(&request->ownership, id);
    return 0;
}

/* A repeat helps an unconfirmed one along, but only the request that added it takes it back.
 * Success says that the instant of a copy is fixed, so only the node's word gives it. A reflink of
 * very many extents can outlast the request, and is left to go on. */
static int complete(struct request *request, const struct spec *spec, bool is_new)
{
    int r = push_object(&request->visit, spec->id);

    if (r == -EINPROGRESS)
        r = 0;
    if (r < 0 && is_new && !(spec->source && monotonic_ms() >= request->visit.deadline_ms))
        push_undo(&request->visit, spec->id);
    if (r == 0)
        r = request_begin(request);
    if (r < 0)
        return r;
    r = catalog_has_row(
        request->db, "SELECT 1 FROM volumes WHERE id = $1 AND state NOT IN ('deleting', 'deleted')",
        SQL_TEXT(spec->id));
    if (r == 0)
        return refuse(request, 409, "operation_in_progress",
                      "The %s was deleted while it was being created. Repeat the request.",
                      kind_of(spec));
    return r < 0 ? r : volumes_reply(request, is_new ? 201 : 200, spec->id);
}

static int create(struct request *request, struct spec *spec)
{
    bool is_copying = false;
    int r = read_spec(request, spec);

    if (r < 0)
        return r;
    r = access_find_stored(request, kind_of(spec), spec->name, spec->id);
    bool is_new = r == -ENOENT;
    if (is_new)
        r = add(request, *spec);
    else if (r == 0)
        r = check_repeat(request, spec, &is_copying);
    if (r == 0 && is_copying)
        return volumes_reply(request, 200, spec->id);
    if (r == 0)
        r = request_commit(request);
    return r < 0 ? r : complete(request, spec, is_new);
}

int volumes_create(struct request *request)
{
    return create(request, &(struct spec){.id = request->volume_id, .labels = NO_LABELS});
}

int snapshots_create(struct request *request)
{
    struct spec spec = {true, request->snapshot_id, .source_kind = "volume",
                        .source = request->volume_id, .labels = NO_LABELS};

    memcpy(spec.source_id, request->volume_id, ID_SIZE);
    return create(request, &spec);
}
