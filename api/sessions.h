#pragma once

#include "api/request.h"

/* Makes room for one more attachment in a session of the request's tenant and host towards the
 * node: in the shared one, or else in a new one. */
int sessions_join(struct request *request, const char *node_id, bool dedicated,
                  char session_id[ID_SIZE], uint64_t *device_id);

/* Asks the node, so call it outside the transaction. `order` is the body for the node, or NULL for
 * the current credential. Gives a new object as the credentials route answers it. */
int sessions_fetch_credential(struct request *request, const char *node_id, const char *session_id,
                              const json_t *order, json_t **credential);

int sessions_list(struct request *request);
int sessions_get(struct request *request);
int sessions_issue_credential(struct request *request);
