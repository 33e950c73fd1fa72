#include "api/jobs/move_copy.h"

#include <endian.h>
#include <inttypes.h>

#include "api/catalog/audit.h"
#include "api/catalog/moves.h"
#include "api/core/move_steps.h"
#include "api/core/push.h"
#include "api/core/service.h"
#include "common/log.h"
#include "model/node_protocol.h"

enum {
    RETRY_MS = 1000,
    SLICE_MS = 5000,
};

struct copy {
    struct service *service;
    const char *id;
    struct move move;
    struct problem problem;
    struct node_calls source, target;
    struct http_connection to_source, to_target;
    char *chunk;
    uint64_t slice_end_ms;
};

/* -ESRCH once there is nothing to copy any more. */
static int load(struct copy *copy, struct sql_db *db)
{
    int r = moves_load(db, copy->id, &copy->move);

    return r == -ENOENT || (r == 0 && copy->move.is_copied) ? -ESRCH : r;
}

/* Returns the chunk's length. */
static long fetch(struct copy *copy)
{
    FILE *file = fmemopen(copy->chunk, MOVE_CHUNK_MAX_BYTES, "w");
    char path[96];

    if (!file)
        return -ENOMEM;
    setbuf(file, NULL);
    snprintf(path, sizeof(path), "/v1/parcels/%s?offset=%" PRIu64, copy->move.volume_id,
             copy->move.copied_bytes);
    const struct http_call call = {
        .method = "GET", .path = path, .download = file, .connection = &copy->to_source};
    int r = node_send(&copy->source, copy->move.from_node_id, call, NULL);
    long bytes = ftell(file);
    fclose(file);
    return r ?: bytes;
}

static int deliver(struct copy *copy, size_t bytes)
{
    char path[64];
    const struct http_call call = {.method = "PUT",
                                   .path = path,
                                   .upload = copy->chunk,
                                   .upload_bytes = bytes,
                                   .connection = &copy->to_target};

    snprintf(path, sizeof(path), "/v1/parcels/%s", copy->id);
    return node_send(&copy->target, copy->move.to_node_id, call, NULL);
}

/* A chunk starts with the end of its range. One that has nothing else covers only zeros. */
static int copy_chunk(struct copy *copy, uint64_t *end)
{
    node_calls_renew(&copy->source);
    long bytes = fetch(copy);
    if (bytes < (long)sizeof(*end))
        return bytes < 0 ? bytes : -EPERM;
    memcpy(end, copy->chunk, sizeof(*end));
    *end = le64toh(*end);
    if (*end < copy->move.copied_bytes || *end > copy->move.size_bytes)
        return -EPERM;
    node_calls_renew(&copy->target);
    return bytes == sizeof(*end) ? 0 : deliver(copy, bytes);
}

/* A copy that cannot fit would use up the space that other volumes' writes need before it failed. A
 * thick volume has its space already, and a node of protocol 1 cannot be asked. */
static int require_room(struct copy *copy)
{
    const struct move *move = &copy->move;
    json_auto_t *reply = NULL;
    char path[128];

    if (move->copied_bytes || move->thick)
        return 0;
    int r = node_reach(&copy->source, move->from_node_id)
                ?: node_reach(&copy->target, move->to_node_id);
    if (r < 0 || copy->source.node.protocol < 2 || copy->target.node.protocol < 2)
        return r;
    snprintf(path, sizeof(path), "/v1/parcels/%s/size", move->volume_id);
    r = node_call(&copy->source, move->from_node_id, "GET", path, NULL, &reply);
    snprintf(path, sizeof(path), "/v1/parcels/%s/room?data_bytes=%" JSON_INTEGER_FORMAT, copy->id,
             json_integer_value(json_object_get(reply, "data_bytes")));
    return r ?: node_call(&copy->target, move->to_node_id, "GET", path, NULL, NULL);
}

/* Returns 1 once all is copied. */
static int note_progress(struct copy *copy, struct sql_db *db, uint64_t end)
{
    int r = load(copy, db) ?: move_advance(db, &copy->move, end);

    copy->move.copied_bytes = MAX(copy->move.copied_bytes, end);
    return r;
}

static int give_up(struct copy *copy, struct sql_db *db)
{
    const char *volume_id = copy->move.volume_id;

    return load(copy, db) ?: move_end(db, volume_id, MOVE_FAILED)
               ?: audit_record_own(db, "undo", volume_id, copy->problem.code ?: "node_failed");
}

static int are_slots_short(struct copy *copy, struct sql_db *db)
{
    json_auto_t *ids = NULL;
    int r = node_client_is_cluster(&copy->service->nodes, db);

    r = MIN(r, 0) ?: moves_list_copyable(db, r, &ids);
    return r ?: json_array_size(ids) > MOVES_COPIED_MAX;
}

/* While moves wait for a slot, each job ends after a slice. The scheduler then gives the slot to a
 * tenant that has the fewest, and the copy goes on later from where it was. */
static bool has_to_yield(struct copy *copy)
{
    if (monotonic_ms() < copy->slice_end_ms)
        return false;
    copy->slice_end_ms = monotonic_ms() + SLICE_MS;
    return catalog_read(&copy->service->catalog, are_slots_short(copy, db)) > 0;
}

static int copy_all(struct copy *copy)
{
    struct catalog *catalog = &copy->service->catalog;
    const struct move *move = &copy->move;
    int r = catalog_read(catalog, load(copy, db)) ?: push_object(&copy->target, copy->id);

    r = r ?: require_room(copy);
    copy->slice_end_ms = monotonic_ms() + SLICE_MS;
    while (r == 0 && copy->service->is_leader && !has_to_yield(copy)) {
        uint64_t end = 0;

        r = copy_chunk(copy, &end) ?: catalog_write(catalog, note_progress(copy, db, end));
    }
    if (push_was_refused(r) && catalog_write(catalog, give_up(copy, db)) == 0)
        log_error("gave up the move of %s: %s", move->volume_id, copy->problem.detail.text);
    if (r > 0 && push_object(&copy->target, move->volume_id) == 0)
        log_info("moved %s to the pool %s of %s", move->volume_id, move->to_pool, move->to_node_id);
    return r;
}

void move_copy(void *context, const char *move_id)
{
    struct service *service = context;
    struct copy copy = {service, move_id, .chunk = malloc(MOVE_CHUNK_MAX_BYTES)};

    copy.source = copy.target = node_calls_start(&service->nodes, &copy.problem);
    int r = copy.chunk ? copy_all(&copy) : -ENOMEM;
    free(copy.chunk);
    http_connection_close(&copy.to_source);
    http_connection_close(&copy.to_target);
    node_calls_done(&copy.source);
    node_calls_done(&copy.target);
    if (r < 0)
        latch_wait(&service->closing, monotonic_ms() + RETRY_MS);
}
