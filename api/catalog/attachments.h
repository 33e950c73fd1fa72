/* The table `attachments`. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/attachment.h"

/* The scope of a page is a volume or a host. */
extern const struct paged_list attachment_list_of_volume, attachment_list_of_host;

int attachments_load(struct sql_db *db, const char *id, struct attachment *attachment);

/* Leaves the derived fields zero, and so costs less. */
int attachments_load_stored(struct sql_db *db, const char *id, struct attachment *attachment);

/* Loads the volume's attachment to that host or with that name. Either may be empty. */
int attachments_load_named(struct sql_db *db, const char *volume_id, const char *host_id,
                           const char *name, struct attachment *attachment);

/* Gives the stored fields and the host's name, for a volume's attachments or only its writers. */
int attachments_select_of_volume(struct sql_db *db, const char *volume_id, bool only_writers,
                                 struct records *attachments);

/* The same for the attachments of the tenant's volumes in a range of names. */
int attachments_select_of_names(struct sql_db *db, const char *tenant_id, const char *first_name,
                                const char *last_name, struct records *attachments);

/* Whether those are more than `most`. */
int attachments_exceed_in_names(struct sql_db *db, const char *tenant_id, const char *first_name,
                                const char *last_name, unsigned most);

/* With a host's name or ID, only the attachment to that host. */
int attachments_list_of_volume(struct sql_db *db, const char *volume_id, const char *host,
                               json_t **ids);
int attachments_list_on_node(struct sql_db *db, const char *node_id, json_t **ids);

int attachments_count(struct sql_db *db, const char *volume_id, uint64_t *count);
int attachments_exist_in_session(struct sql_db *db, const char *session_id);
int attachments_exist_in_pool(struct sql_db *db, const char *node_id, const char *pool);

int attachments_insert(struct sql_db *db, const struct attachment *attachment);
int attachments_update(struct sql_db *db, const struct attachment *old,
                       const struct attachment *new);
int attachments_set_state(struct sql_db *db, const char *id, enum attachment_state state);
int attachments_remove(struct sql_db *db, const char *id);

int attachments_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption);
int attachments_adopt(struct sql_db *db, const struct adoption *adoption);
