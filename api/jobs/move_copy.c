/* Carries the data of a move from one node to the other. The nodes need not reach each other. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/ops/moves.h"
#include "common/log.h"
#include "model/node_protocol.h"

enum {
    RETRY_MS = 1000
};

struct mover {
    struct api *api;
    const char *id;
    char volume_id[ID_SIZE], tenant_id[ID_SIZE], from_id[ID_SIZE], to_id[ID_SIZE],
        to_pool[NODE_TEXT_MAX_BYTES + 1];
    uint64_t copied_bytes, size_bytes;

    struct problem problem;
    struct node_visit source, target;
    struct http_connection source_line, target_line;
    char *parcel;
};

/* -ESRCH once there is nothing to copy any more. */
static int load(struct mover *mover, struct sql_db *db)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        db, &row,
        "SELECT volume_id, tenant_id, from_node_id, to_node_id, to_pool, copied_bytes, size_bytes"
        " FROM moves m JOIN volumes v ON v.id = volume_id WHERE m.id = $1 AND NOT is_copied",
        SQL_TEXT(mover->id));

    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;
    sql_copy_text(row, 0, mover->volume_id, ID_SIZE);
    sql_copy_text(row, 1, mover->tenant_id, ID_SIZE);
    sql_copy_text(row, 2, mover->from_id, ID_SIZE);
    sql_copy_text(row, 3, mover->to_id, ID_SIZE);
    sql_copy_text(row, 4, mover->to_pool, sizeof(mover->to_pool));
    mover->copied_bytes = sql_int(row, 5);
    mover->size_bytes = sql_int(row, 6);
    return 0;
}

/* Returns the parcel's length. */
static long fetch(struct mover *mover)
{
    FILE *file = fmemopen(mover->parcel, PARCEL_MAX_BYTES, "w");
    char path[96];

    if (!file)
        return -ENOMEM;
    setbuf(file, NULL);
    snprintf(path, sizeof(path), "/v1/parcels/%s?offset=%" PRIu64, mover->volume_id,
             mover->copied_bytes);
    int r = node_send(
        &mover->source, mover->from_id,
        (struct http_call){
            .method = "GET", .path = path, .download = file, .connection = &mover->source_line},
        NULL);
    long bytes = ftell(file);
    fclose(file);
    return r ?: bytes;
}

static int deliver(struct mover *mover, size_t bytes)
{
    char path[64];

    snprintf(path, sizeof(path), "/v1/parcels/%s", mover->id);
    return node_send(&mover->target, mover->to_id,
                     (struct http_call){.method = "PUT",
                                        .path = path,
                                        .upload = mover->parcel,
                                        .upload_bytes = bytes,
                                        .connection = &mover->target_line},
                     NULL);
}

static int carry(struct mover *mover, uint64_t *end)
{
    node_visit_renew(&mover->source);
    long bytes = fetch(mover);
    if (bytes < (long)sizeof(*end))
        return bytes < 0 ? bytes : -EPERM;
    memcpy(end, mover->parcel, sizeof(*end));
    *end = le64toh(*end);
    if (*end < mover->copied_bytes || *end > mover->size_bytes)
        return -EPERM;
    node_visit_renew(&mover->target);
    return bytes == sizeof(*end) ? 0 : deliver(mover, bytes);
}

static int arrive(struct mover *mover, struct sql_db *db)
{
    const char *id = mover->volume_id;

    int r = charges_book_move(db, id, -1);
    r = r ?: sql_run(db, "UPDATE moves SET is_copied = TRUE WHERE id = $1", SQL_TEXT(mover->id));
    r = r ?: change_drop(db, mover->from_id, id);
    r = r ?: charges_relocate(db, id, mover->to_id, mover->to_pool);
    r = r ?: admission_recount(db, mover->tenant_id) ?: holders_follow_volume(db, id);
    return r ?: change_record(db, mover->to_id, id);
}

/* Returns 1 once all is copied. */
static int advance(struct mover *mover, struct sql_db *db, uint64_t end)
{
    static const char *const steps[] = {
        "UPDATE moves SET copied_bytes = $3 WHERE id = $1",
        "UPDATE volumes SET percent = $4 WHERE id = $2",
        NULL,
    };
    int r = load(mover, db);

    mover->copied_bytes = MAX(mover->copied_bytes, end);
    r = r
            ?: sql_run_each(db, steps, SQL_TEXT(mover->id), SQL_TEXT(mover->volume_id),
                            SQL_INT(mover->copied_bytes),
                            SQL_INT(MIN(100.0 * mover->copied_bytes / mover->size_bytes, 99)));
    return r < 0 || mover->copied_bytes < mover->size_bytes ? r : arrive(mover, db) ?: 1;
}

static int give_up(struct mover *mover, struct sql_db *db)
{
    const char *id = mover->volume_id;

    int r = load(mover, db) ?: moves_end(db, id);
    r = r ?: audit_record_own(db, "undo", id, mover->problem.code ?: "node_failed");
    return r
               ?: sql_run(db, "UPDATE volumes SET last_failure = '" MOVE_FAILED "' WHERE id = $1",
                          SQL_TEXT(id));
}

static int copy(struct mover *mover)
{
    struct catalog *catalog = &mover->api->catalog;
    int r = catalog_transact(catalog, load(mover, catalog->db))
                ?: push_object(&mover->target, mover->id);

    while (r == 0 && mover->api->is_leader) {
        uint64_t end = 0;

        r = carry(mover, &end) ?: catalog_transact(catalog, advance(mover, catalog->db, end));
    }
    if (push_was_refused(r) && catalog_transact(catalog, give_up(mover, catalog->db)) == 0)
        log_error("gave up the move of %s: %s", mover->volume_id, mover->problem.detail.text);
    if (r > 0 && push_object(&mover->target, mover->volume_id) == 0)
        log_info("moved %s to the pool %s of %s", mover->volume_id, mover->to_pool, mover->to_id);
    return r;
}

void mover_run(void *context, const char *move_id)
{
    struct api *api = context;
    struct mover mover = {api, move_id, .parcel = malloc(PARCEL_MAX_BYTES)};

    mover.source = mover.target = node_visit_start(&api->node, &mover.problem);
    int r = mover.parcel ? copy(&mover) : -ENOMEM;
    free(mover.parcel);
    http_connection_close(&mover.source_line);
    http_connection_close(&mover.target_line);
    node_visit_done(&mover.source);
    node_visit_done(&mover.target);
    if (r < 0)
        latch_wait(&api->closing, monotonic_ms() + RETRY_MS);
}
