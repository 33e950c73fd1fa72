#pragma once

#include "api/protocols/driver.h"

/* Makes room for the attachment in a session of the request's tenant, host and volume, and sets its
 * `session_id`: the shared one for its node and protocol, or else a new one. */
int sessions_join(struct request *request, struct attachment *attachment, bool dedicated,
                  uint64_t *device_id);

/* Asks the node, so call it outside the transaction. `order` is the body for the node, or NULL for
 * the current credential. Gives a new object as the credentials route answers it. */
int sessions_fetch_credential(struct request *request, const struct attachment *of,
                              const json_t *order, json_t **credential);

int sessions_list(struct request *request);
int sessions_get(struct request *request);
int sessions_issue_credential(struct request *request);
