#pragma once

#include "api/protocols/driver.h"

/* SQL for "the host 'NAME'" or "the attachment 'NAME'", from an attachment `a` and its host `h`. */
#define ATTACHMENT_HOLDER "coalesce('the host ''' || h.name, 'the attachment ''' || a.name) || ''''"

/* SQL for the size of a volume `v`, as far as its node has confirmed it. */
#define CONFIRMED_SIZE "coalesce((SELECT size_bytes FROM growths WHERE id = v.id), v.size_bytes)"

// clang-format off
#define VOLUME_HEALTH                                                                              \
    "CASE WHEN v.state = 'lost' THEN 'lost'"                                                       \
    " WHEN NOT (SELECT reachable FROM nodes WHERE id = v.node_id) THEN 'unknown'"                  \
    " ELSE coalesce((SELECT health FROM ailing_volumes WHERE id = v.id AND node_id = v.node_id),"  \
    "  (SELECT CASE WHEN health IN ('failed', 'missing') THEN 'pool_' || health"                   \
    "   WHEN is_full AND NOT v.thick AND v.kind = 'volume' THEN 'pool_full' ELSE 'ok' END"         \
    "   FROM pools WHERE node_id = v.node_id AND name = v.pool), 'pool_missing') END"
// clang-format on

/* A new array of who holds the volume, or NULL. */
json_t *attachments_summarise(struct sql_db *db, const char *volume_id);

/* Inside the transaction. Refuses unless the node is there, and listens for the protocol. */
int attachments_require_listener(struct request *request, const struct attachment *attachment);

/* Answers with the attachment and how to reach it, or returns -ENOENT unless it is attached. Call
 * it outside the transaction, with what the protocol's fetch_secret() gave. */
int attachments_reply_with_access(struct request *request, unsigned status,
                                  const struct attachment *attachment, json_t *secret);

int attachments_list(struct request *request);
int attachments_list_of_host(struct request *request);
int attachments_get(struct request *request);
int attachments_delete(struct request *request);
int attachments_delete_all(struct request *request);
