#include "blockd/control/admit/credentials.h"

#include <inttypes.h>

#include "blockd/control/admit/nvme_credentials.h"
#include "blockd/control/admit/rnbd_credentials.h"
#include "common/index.h"

static const struct session_protocol *protocol_of(const struct session *session)
{
    return session_is_nvme(session) ? &nvme_session_protocol : &rnbd_session_protocol;
}

int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request, json_t **reply,
                             struct problem *problem)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, session_id);

    if (!session)
        return problem_set(problem, 404, "not_found", "There is no such session.");
    const struct session_protocol *protocol = protocol_of(session);
    if (request->replaces && protocol->has_secrets && !protocol->has_secrets(session))
        return problem_set(problem, 409, "no_secrets",
                           "The host does not authenticate, so the session has no secrets.");
    if (request->replaces > session->credential.generation)
        return problem_set(problem, 409, "unknown_generation",
                           "The session's newest credential has generation %" PRIu64 ".",
                           session->credential.generation);
    return protocol->issue_credential_locked(node, session, request, reply, problem);
}
