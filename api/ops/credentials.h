/* The secrets with which clients connect. Only the node has them, so each is fetched from there. */
#pragma once

#include "api/core/op.h"
#include "api/protocols/driver.h"
#include "model/session.h"

/* Outside a transaction. Gives a new object with the credential of the attachment's session, or
 * with the attachment's own export. The node has to have the session, but not yet the attachment.
 */
int secret_fetch(struct op *op, const struct attachment *attachment,
                 const struct credential_needs *needs, json_t **secret);

/* Gives a new object with the session's current credential. Unless `replaces` is 0, the node first
 * replaces the credential of that generation; with `force`, even while it is in use. */
int session_issue_credential(struct op *op, const struct session *session, uint64_t replaces,
                             bool force, json_t **credential);
