#pragma once

#include "api/request.h"

struct attachment {
    char id[ID_SIZE], session_id[ID_SIZE], node_id[ID_SIZE];
};

/* Refuses unless the visit has found that node, and it listens for RDMA. It makes no call. */
int attachments_require_paths(struct request *request, const char *node_id);

/* Answers with the attachment and how to map it, or returns -ENOENT unless it is attached. Call it
 * outside the transaction, with what sessions_fetch_credential() gave. */
int attachments_reply_with_mapping(struct request *request, unsigned status, const char *id,
                                   json_t *credential);

int attachments_list(struct request *request);
int attachments_list_of_host(struct request *request);
int attachments_get(struct request *request);
int attachments_delete(struct request *request);
