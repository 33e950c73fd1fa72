#include "api/ops/moves.h"

#include <errno.h>
#include <string.h>

#include "api/catalog/outbox.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/http/reply.h"
#include "api/jobs/failover.h"
#include "api/rest/nodes.h"
#include "api/rest/volumes.h"

struct departure {
    struct stored volume;
    struct pool_room room;
};

static int check_target(struct request *request, const struct departure *from,
                        const struct pool_room *to)
{
    int r = catalog_has_row(
        request->db,
        "SELECT 1 FROM changes WHERE object_id = $1 AND (node_id = $2 OR leftover = 0)",
        SQL_TEXT(from->volume.id), SQL_TEXT(to->node_id));

    if (r > 0)
        return refuse(
            request, 409, "operation_in_progress",
            "A storage node has yet to confirm an earlier change of it. Repeat the request later.");
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): both are arrays
    if (r == 0 && *to->shared_id && strcmp(to->shared_id, from->room.shared_id) == 0 &&
        strcmp(to->name, from->room.name) != 0)
        return refuse(request, 400, "not_supported",
                      "The pools '%s' and '%s' are the same in Ceph.", from->room.name, to->name);
    return r;
}

static int try_arrival(struct request *request, const char *id, const struct pool_room *room)
{
    return charges_relocate(request->db, id, room->node_id, room->name)
               ?: admission_check_arrival(request, id);
}

static int record_move(struct request *request, const struct stored *volume,
                       const struct pool_room *room)
{
    static const char *const steps[] = {
        ("INSERT INTO moves (id, volume_id, from_node_id, from_pool, to_node_id, to_pool)"
         " SELECT $1, id, node_id, pool, $3, $4 FROM volumes WHERE id = $2"),
        ("UPDATE volumes SET state = CASE state WHEN 'deleted' THEN state ELSE 'moving' END, "
         "percent = 0,"
         " last_failure = NULL WHERE id = $2"),
        NULL,
    };
    char id[ID_SIZE];

    id_generate(id, "mov");
    int r = sql_run_each(request->db, steps, SQL_TEXT(id), SQL_TEXT(volume->id),
                         SQL_TEXT(room->node_id), SQL_TEXT(room->name));
    r = r ?: charges_book_move(request->db, volume->id, 1);
    return r ?: change_record(request->db, room->node_id, id);
}

static int settle(struct request *request, const struct pool_room *room, void *context)
{
    const struct departure *from = context;
    const struct stored *volume = &from->volume;
    bool stays_in_pool = *room->shared_id && strcmp(room->shared_id, from->room.shared_id) == 0;
    int r = check_target(request, from, room);

    r = r
            ?: capacity_check(request, room, volume->thick, volume->size_bytes,
                              stays_in_pool ? 0 : volume->size_bytes);
    r = r ?: catalog_try(request->db, false, try_arrival(request, volume->id, room));
    if (r == 0 && stays_in_pool)
        return handover_volume(request, volume, room->node_id);
    return r ?: volumes_require_copy_slot(request) ?: record_move(request, volume, room);
}

int moves_begin(struct request *request, const char *volume_id, struct wish wish)
{
    struct departure from = {0};
    int r = volumes_load(request, volume_id, &from.volume);

    r = r ?: volumes_require_unread(request, volume_id, "moved");
    r = r ?: volumes_require_unfailed(request, volume_id);
    r = r ?: volumes_require_undamaged(request, volume_id);
    r = r ?: capacity_find_pool(request, from.volume.node_id, from.volume.pool, &from.room);
    r = r ?: capacity_require_present(request, &from.room);
    wish.pool = wish.pool ?: from.volume.pool;
    if (strcmp(wish.pool, from.volume.pool) == 0)
        wish.leaves_node_id = from.volume.node_id;
    return r ?: placement_try(request, wish, settle, &from);
}

static int end(struct sql_db *db, const char *volume_id, bool even_if_uncopied)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT m.id, to_node_id, from_node_id, from_node_id <> v.node_id"
                    " FROM moves m JOIN volumes v ON v.id = volume_id WHERE volume_id = $1 AND "
                    "(is_copied OR $2)",
                    SQL_TEXT(volume_id), SQL_BOOL(even_if_uncopied));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = charges_book_move(db, volume_id, -1)
            ?: change_record_tombstone(db, sql_text(row, 1), sql_text(row, 0));
    if (r == 0 && sql_bool(row, 3))
        r = change_record_leftover(db, sql_text(row, 2), volume_id, LEFTOVER_DATA);
    sql_finish(&row);
    return r
               ?: sql_run_each(
                      db,
                      LIST("DELETE FROM moves WHERE volume_id = $1",
                           "UPDATE volumes SET percent = NULL, state = CASE state WHEN 'moving'"
                           " THEN 'available' ELSE state END WHERE id = $1"),
                      SQL_TEXT(volume_id));
}

int moves_end(struct sql_db *db, const char *volume_id)
{
    return end(db, volume_id, true);
}

int moves_end_if_copied(struct sql_db *db, const char *volume_id)
{
    return end(db, volume_id, false);
}

/* The old data is whole until the target has confirmed. */
static int turn_back(struct sql_db *db, const char *volume_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT from_node_id, from_pool, to_node_id FROM moves WHERE volume_id = $1",
                    SQL_TEXT(volume_id));

    r = r ?: change_drop(db, sql_text(row, 2), volume_id);
    r = r ?: charges_relocate(db, volume_id, sql_text(row, 0), sql_text(row, 1));
    return r ?: change_record(db, sql_text(row, 0), volume_id);
}

#define MOVES "SELECT volume_id FROM moves m JOIN volumes v ON v.id = volume_id WHERE "
#define IS_AT(node, pool) "(" node " = $1 AND ($2 IS NULL OR " pool " = $2))"

int moves_end_for_loss(struct sql_db *db, const char *node_id, const char *pool)
{
    /* A copy whose source is gone has nowhere to turn back to. */
    // clang-format off
    return sql_run(db, "UPDATE moves SET from_node_id = to_node_id, from_pool = to_pool"
                   " WHERE is_copied AND " IS_AT("from_node_id", "from_pool"),
                   SQL_TEXT(node_id), SQL_TEXT(pool))
        ?: catalog_apply(db, turn_back,
                         MOVES "is_copied AND " IS_AT("v.node_id", "v.pool")
                         " AND NOT " IS_AT("from_node_id", "from_pool"),
                         SQL_TEXT(node_id), SQL_TEXT(pool))
        ?: catalog_apply(db, moves_end,
                         MOVES IS_AT("v.node_id", "v.pool")
                         " OR (" IS_AT("to_node_id", "to_pool") " AND NOT is_copied)",
                         SQL_TEXT(node_id), SQL_TEXT(pool));
    // clang-format on
}

#define HAS_ARRIVED                                                                                \
    "EXISTS (SELECT 1 FROM node_objects o WHERE o.id = v.id AND CAST(message ->> 'term' AS "       \
    "BIGINT) >= v.term)"

/* A catalog that may be old deletes no data on its own word. A check reports the old copy. */
static int end_keeping_source(struct sql_db *db, const char *volume_id)
{
    return sql_run(db,
                   "UPDATE moves SET from_node_id = (SELECT node_id FROM volumes WHERE id = $1) "
                   "WHERE volume_id = $1",
                   SQL_TEXT(volume_id))
               ?: moves_end(db, volume_id);
}

static int turn_back_and_end(struct sql_db *db, const char *volume_id)
{
    return turn_back(db, volume_id) ?: moves_end(db, volume_id);
}

int moves_end_for_adoption(struct sql_db *db, const char *node_id)
{
    return catalog_apply(db, turn_back_and_end,
                         MOVES "is_copied AND v.node_id = $1 AND NOT " HAS_ARRIVED,
                         SQL_TEXT(node_id))
               ?: catalog_apply(db, end_keeping_source,
                                MOVES HAS_ARRIVED
                                " OR (NOT is_copied AND ($1 IN (from_node_id, to_node_id)"
                                " OR v.id IN (SELECT id FROM node_objects)))",
                                SQL_TEXT(node_id));
}

/* Without a target, a snapshot follows its volume. */
static int read_wish(struct request *request, struct wish *wish, struct stored *followed)
{
    struct json_fields fields;
    char id[ID_SIZE];
    int r = http_fields(request->http, &fields);

    if (r == 0)
        r = placement_read(request, &fields, wish, followed->node_id)
                ?: http_fields_finish(request->http, &fields);
    if (r < 0 || wish->pool || wish->zone || wish->node_id)
        return r;
    r = catalog_get_id(request->db, id, "SELECT source_id FROM volumes WHERE id = $1",
                       SQL_TEXT(request->snapshot_id))
            ?: volumes_load(request, id, followed);
    if (r == -ENOENT)
        return refuse(request, 400, "invalid_request",
                      "The request needs a 'pool', a 'zone' or a 'node'.");
    *wish = (struct wish){followed->pool, .node_id = followed->node_id};
    return r;
}

/* Whether it is, or is going, where it is wanted. A repeat then finds nothing to do. */
static int is_granted(struct request *request, const char *id, const struct wish *wish)
{
    return catalog_has_row(
        request->db,
        "SELECT 1 FROM volumes v LEFT JOIN moves ON volume_id = v.id"
        " JOIN nodes n ON n.id = coalesce(to_node_id, v.node_id) WHERE v.id = $1"
        " AND ($2 IS NULL OR $2 = coalesce(to_pool, pool)) AND ($3 IS NULL OR $3 = zone)"
        " AND ($4 IS NULL OR $4 = n.id)",
        SQL_TEXT(id), SQL_TEXT(wish->pool), SQL_TEXT(wish->zone), SQL_TEXT(wish->node_id));
}

int moves_create(struct request *request)
{
    const char *id = volumes_subject(request);
    struct stored volume, followed;
    struct wish wish = {0};
    int r = read_wish(request, &wish, &followed) ?: is_granted(request, id, &wish);

    if (r != 0)
        return r < 0 ? r : volumes_reply(request, 200, id);
    r = volumes_load_available(request, id, "moved", &volume) ?: volumes_require_detached(request);
    /* A change of pool is no reason to leave the zone. */
    if (r == 0 && !wish.zone && !wish.node_id && *volume.zone)
        wish.zone = volume.zone;
    return r ?: moves_begin(request, id, wish) ?: volumes_reply(request, 202, id);
}

int moves_cancel(struct request *request)
{
    const char *id = volumes_subject(request);
    int r = catalog_has_row(request->db, "SELECT 1 FROM moves WHERE volume_id = $1 AND is_copied",
                            SQL_TEXT(id));

    if (r > 0)
        return refuse(request, 409, "operation_in_progress",
                      "The copy is whole, and the move can only be finished.");
    r = r
            ?: sql_run(request->db,
                       "UPDATE volumes SET last_failure = 'move_cancelled'"
                       " WHERE id = $1 AND state = 'moving'",
                       SQL_TEXT(id));
    return r ?: moves_end(request->db, id) ?: reply_done(request);
}
