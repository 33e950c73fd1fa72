/* The table `sessions`. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/session.h"

/* The scope of a page is a tenant. */
extern const struct paged_list session_list;

int sessions_load(struct sql_db *db, const char *id, struct session *session);

/* Loads the session that is ending because this attachment has gone. */
int sessions_load_ended_by(struct sql_db *db, const char *attachment_id, struct session *session);

/* Finds the shared session with the tenant, host, node, shared pool and protocol of `wanted`. */
int sessions_find_shared(struct sql_db *db, const struct session *wanted, char id[ID_SIZE]);

int sessions_list_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                          const char *shared_pool, json_t **ids);

/* Whether the host has a session of the tenant, or with NULL of any. With a trait other than 0,
 * only the protocols that have it count. */
int sessions_exist_on_host(struct sql_db *db, const char *host_id, const char *tenant_id,
                           enum protocol_trait trait);

int sessions_count(struct sql_db *db, const char *tenant_id, uint64_t *count);

int sessions_insert(struct sql_db *db, const struct session *session);
int sessions_update(struct sql_db *db, const struct session *old, const struct session *new);
int sessions_set_state(struct sql_db *db, const char *id, enum session_state state);
int sessions_remove(struct sql_db *db, const char *id);

/* Returns -ENOENT if the session has `most` attachments, or has used up its device IDs. */
int sessions_take_device_id(struct sql_db *db, const char *id, unsigned most, uint64_t *device_id);

int sessions_note_secret(struct sql_db *db, const char *id, uint64_t generation);

int sessions_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption);
int sessions_adopt(struct sql_db *db, const struct adoption *adoption);
