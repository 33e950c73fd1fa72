/* Volumes and snapshots, which share a table and most of their life. */
#pragma once

#include "api/core/settings.h"
#include "api/http/labels.h"

/* A row, as far as changes go by it. */
struct stored {
    char id[ID_SIZE], node_id[ID_SIZE], source_id[ID_SIZE], fill_from[ID_SIZE];
    char name[NAME_MAX_BYTES + 1], zone[NAME_MAX_BYTES + 1], pool[NODE_TEXT_MAX_BYTES + 1],
        state[16];
    char labels[LABELS_TEXT_SIZE];
    uint64_t size_bytes, block_bytes;
    bool thick;
    bool is_copying; /* the node has reported progress */
    bool change_has_failed;
    struct settings settings;
};

/* "volume" or "snapshot". */
const char *volumes_kind_of(const char *id);

/* The snapshot in the path, or else the volume. */
const char *volumes_subject(const struct request *request);

int volumes_load(struct request *request, const char *id, struct stored *stored);

/* As volumes_load(), but refuses one that cannot be `action` ("attached") in its state. */
int volumes_load_available(struct request *request, const char *id, const char *action,
                           struct stored *stored);

int volumes_require_unlost(struct request *request, const struct stored *stored);
int volumes_require_unfailed(struct request *request, const char *id);

/* For work in the background. A request that asks the node gets a fresher answer there. */
int volumes_require_undamaged(struct request *request, const char *id);

/* Refuses while a snapshot, a clone or a rollback has yet to read it. */
int volumes_require_unread(struct request *request, const char *id, const char *action);

/* Refuses while the request's volume has an attachment. */
int volumes_require_detached(struct request *request);

/* Refuses if another of its kind in the tenant has the name. */
int volumes_require_free_name(struct request *request, const char *id, const char *name);

/* Refuses another copy beyond the tenant's limit. */
int volumes_require_copy_slot(struct request *request);

/* Reads the field `size_bytes`, and leaves `*bytes` as it is if that is absent. */
int volumes_read_size(struct request *request, struct json_fields *fields,
                      enum json_presence presence, uint64_t *bytes);

/* Answers with it, or refuses if it has been deleted. */
int volumes_reply(struct request *request, unsigned status, const char *id);

/* The handlers. The first and volumes_update() take snapshots too. */
int volumes_get(struct request *request);
int volumes_list(struct request *request);
int snapshots_list(struct request *request);

/* volume_create.c */
int volumes_create(struct request *request);
int snapshots_create(struct request *request);

/* volume_update.c */
int volumes_update(struct request *request);
int volumes_roll_back(struct request *request);
int volumes_clear_failure(struct request *request);

/* volume_delete.c */
int volumes_delete(struct request *request);
int snapshots_delete(struct request *request);
int volumes_list_deleted(struct request *request);
int volumes_restore(struct request *request);
int volumes_purge(struct request *request);
