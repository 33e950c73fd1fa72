/* A session's secrets have generations. Two are valid: the newest that has been issued, and the
 * newest that a host has proved. So issuing new secrets breaks nothing while they are on their way
 * to the host. */
#include "blockd/control/admit/nvme_credentials.h"

#include "auth/subsystem.h"
#include "blockd/control/admit/nvme_queue_grants.h"
#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/state/sessions.h"
#include "common/index.h"
#include "common/log_limit.h"
#include "transport/nvme_rdma.h"

static struct session *find_session(void *context, const char *name,
                                    struct queue_geometry *geometry)
{
    struct node *node = context;
    char id[ID_SIZE];

    if (subsystem_verify(&node->key, name, id) < 0)
        return NULL;
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, id);
    if (session)
        *geometry = session->geometry;
    return session;
}

static void get_secrets(void *context, struct session *session, struct dhchap_parties *parties)
{
    struct node *node = context;
    NODE_LOCKED(node);
    const uint64_t valid[] = {session->credential.generation, session->credential.bound_generation};

    for (size_t i = 0; i < ARRAY_COUNT(valid); i++) {
        if (valid[i])
            parties->secrets[parties->secret_count++] =
                subsystem_secrets(&node->key, session->id, valid[i]);
    }
}

/* The secret may have been replaced since the host proved it. */
static int use_secret(void *context, struct session *session, uint64_t generation)
{
    struct node *node = context;
    NODE_LOCKED(node);
    struct credential_state state = session->credential;

    if (generation == state.bound_generation)
        return 0;
    if (generation != state.generation)
        return -EKEYREVOKED;
    state.bound_generation = generation;
    int r = session_store_credential_locked(node, session, &state, session->geometry);
    if (r == 0)
        atomic_store(&session->nvme.used_generation, generation);
    return r;
}

static int admit_queue(void *context, struct session *session, const struct nvme_queue *queue,
                       struct queue_geometry *geometry, void **transport_session)
{
    struct node *node = context;
    struct error shortfall = {"its grant could not be stored"};
    NODE_LOCKED(node);

    if (session->has_ended)
        return -ENOENT;
    if (!session_take_connect_locked(node, session, session->granted.of[QUOTA_SESSIONS]))
        return -EINPROGRESS;
    *transport_session = session->paths;
    /* An IO queue's resources were granted with its controller. */
    if (queue->id) {
        *geometry = session->geometry;
        return queue->entries <= geometry->queue_depth ? 0 : -EINVAL;
    }
    int r = queues_grant_first_locked(node, session, queue, geometry, &shortfall);
    if (r == 0)
        log_info_about(session->tenant_id, "admitted a controller from %s to session %s",
                       queue->source_text, session->id);
    else
        log_warning_about(session->tenant_id, "refused a controller from %s to session %s: %s",
                          queue->source_text, session->id, shortfall.text);
    return r;
}

static unsigned grant_queues(void *context, struct session *session, const struct nvme_queue *admin,
                             unsigned wanted)
{
    struct node *node = context;
    NODE_LOCKED(node);

    return session->granted.of[QUOTA_SESSIONS]
               ? queues_grant_more_locked(node, session, admin, wanted)
               : 0;
}

struct search {
    struct node *node;
    const char *host_nqn;
    const union endpoint *source;
    struct nvme_discovery *discovery;
};

/* Leaves out a session that uses the host's own NQN. That NQN is no secret, so it must not lead to
 * the subsystem's name, which lets a host in. */
static void list_if_own(void *object, void *context)
{
    const struct session *session = object;
    const struct search *search = context;
    const struct advertised *paths = &search->node->advertised[FABRIC_NVME];
    char name[CREDENTIAL_NAME_SIZE];

    if (*session->nvme.access.host_nqn ||
        !nvme_session_is_for(session, search->host_nqn, search->source))
        return;
    subsystem_name(name, &search->node->key, session->id);
    for (size_t i = 0; i < paths->count; i++) {
        const union endpoint address = address_as_endpoint(&paths->paths[i].address);
        nvme_discovery_add(search->discovery, name, &address, i + 1);
    }
}

static void discover(void *context, const char *host_nqn, const union endpoint *source,
                     struct nvme_discovery *discovery)
{
    struct node *node = context;
    NODE_LOCKED(node);

    index_for_each(&node->sessions, list_if_own,
                   &(struct search){node, host_nqn, source, discovery});
}

const struct nvme_target_ops subsystem_ops = {find_session, get_secrets,  use_secret,
                                              admit_queue,  grant_queues, discover};

/* A forced request revokes the old secrets even if it is a repeat, or follows a request that was
 * not forced. */
static int issue_if_due_locked(struct node *node, struct session *session,
                               const struct credential_request *request)
{
    struct credential_state state = session->credential;

    if (request->replaces == state.generation || !state.generation)
        state.generation++;
    if (request->force && state.bound_generation <= request->replaces)
        state.bound_generation = 0;
    int r = state.generation == session->credential.generation &&
                    state.bound_generation == session->credential.bound_generation
                ? 0
                : session_store_credential_locked(node, session, &state, session->geometry);
    if (r == 0 && request->force && request->replaces >= session->nvme.least_generation)
        atomic_store(&session->nvme.least_generation, request->replaces + 1);
    return r;
}

static json_t *describe_secrets(const struct node *node, const struct session *session)
{
    const struct credential_state *state = &session->credential;
    struct dhchap_secrets secrets = subsystem_secrets(&node->key, session->id, state->generation);
    char host[DHCHAP_SECRET_TEXT_SIZE], controller[DHCHAP_SECRET_TEXT_SIZE];

    return json_pack("{sI sb ss ss}", "generation", (json_int_t)state->generation, "spent",
                     credential_is_spent(state), "host_secret",
                     dhchap_format_secret(host, secrets.host), "controller_secret",
                     dhchap_format_secret(controller, secrets.controller));
}

static json_t *describe(const struct node *node, const struct session *session)
{
    const char *host_nqn = session->nvme.host_nqn;
    char name[CREDENTIAL_NAME_SIZE];

    subsystem_name(name, &node->key, session->id);
    return json_pack(
        "{ss ss ss* so}", "subsystem_nqn", name, "host_nqn", host_nqn, "host_id",
        *session->nvme.access.host_nqn ? NULL : host_nqn + strlen(NVME_UUID_NQN_PREFIX), "secrets",
        session_needs_secrets(session) ? describe_secrets(node, session) : json_null());
}

static int issue_credential_locked(struct node *node, struct session *session,
                                   const struct credential_request *request, json_t **reply,
                                   struct problem *problem)
{
    struct queue_geometry geometry;
    struct error error;

    if (request->connections &&
        queues_grant_first_locked(node, session, NULL, &geometry, &error) == -EDQUOT)
        return problem_set(problem, 409, "quota_exceeded", "The tenant's %s.", error.text);
    int r = session_needs_secrets(session) ? issue_if_due_locked(node, session, request) : 0;
    if (r < 0)
        return r;
    *reply = describe(node, session);
    return *reply ? 0 : -ENOMEM;
}

const struct session_protocol nvme_session_protocol = {
    .has_secrets = session_needs_secrets,
    .issue_credential_locked = issue_credential_locked,
};
