/* A session's secrets have generations. Two are valid: the newest that has been issued, and the
 * newest that a host has proved. So issuing new secrets breaks nothing while they are on their way
 * to the host. The newest TLS key that a host has used is valid as well, since a controller that
 * nvme-cli has connected can be given new secrets, but never a new key. */
#include "blockd/control/admit/nvme_credentials.h"

#include "auth/interchange.h"
#include "auth/subsystem.h"
#include "blockd/control/admit/nvme_queue_grants.h"
#include "blockd/control/state/sessions.h"
#include "common/hex.h"
#include "common/index.h"
#include "common/text.h"

struct session *subsystem_find(struct node *node, enum nvme_medium medium, const char *name,
                               struct queue_geometry *geometry)
{
    char id[ID_SIZE];

    if (subsystem_verify(&node->key, name, id) < 0)
        return NULL;
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, id);
    if (!session || session->nvme.medium != medium)
        return NULL;
    *geometry = session->geometry;
    return session;
}

static struct credential_state state_of(struct node *node, const struct session *session)
{
    NODE_LOCKED(node);

    return session->credential;
}

void subsystem_get_secrets(void *context, struct session *session, struct dhchap_parties *parties)
{
    struct node *node = context;
    const struct credential_state state = state_of(node, session);
    const uint64_t valid[] = {state.generation, state.bound_generation};

    parties->secret_count = !!valid[0] + !!valid[1];
    for (size_t i = 0; i < parties->secret_count; i++)
        parties->secrets[i] = subsystem_secrets(&node->key, session->id, valid[i]);
}

/* Fills in the session's identity of that generation, and the key that goes with it. */
static int derive_tls_key(const struct node *node, const struct session *session,
                          uint64_t generation, enum nvme_tls_derivation derivation,
                          struct nvme_tls_identity *identity, uint8_t key[NVME_TLS_KEY_BYTES])
{
    uint8_t configured[NVME_TLS_KEY_BYTES];

    memset(identity, 0, sizeof(*identity));
    TEXT_SET(identity->host_nqn, session->nvme.host_nqn);
    subsystem_name(identity->subsystem_nqn, &node->key, session->id);
    subsystem_tls_key(configured, &node->key, session->id, generation);
    int r = nvme_tls_derive(configured, derivation, identity, key);
    explicit_bzero(configured, sizeof(configured));
    return r;
}

int subsystem_find_tls_key(void *context, const struct nvme_tls_identity *offered,
                           uint8_t key[NVME_TLS_KEY_BYTES], uint64_t *generation)
{
    struct node *node = context;
    struct queue_geometry ignored;
    const struct session *session =
        subsystem_find(node, NVME_OVER_TCP, offered->subsystem_nqn, &ignored);
    struct nvme_tls_identity own;

    if (!session)
        return -ENOENT;
    const struct credential_state state = state_of(node, session);
    const uint64_t valid[] = {state.generation, state.bound_generation, state.tls_key_generation};
    for (size_t i = 0; i < ARRAY_COUNT(valid) * NVME_TLS_DERIVATION_COUNT; i++) {
        *generation = valid[i / NVME_TLS_DERIVATION_COUNT];
        if (*generation &&
            derive_tls_key(node, session, *generation, i % NVME_TLS_DERIVATION_COUNT, &own, key) ==
                0 &&
            credential_names_match(offered->host_nqn, own.host_nqn) &&
            credential_names_match(offered->digest, own.digest))
            return 0;
    }
    explicit_bzero(key, NVME_TLS_KEY_BYTES);
    return -ENOENT;
}

/* Either may have been replaced since the host proved it. */
int subsystem_use_secret(void *context, struct session *session, uint64_t generation,
                         uint64_t key_generation)
{
    struct node *node = context;
    NODE_LOCKED(node);
    struct credential_state state = session->credential;

    if (generation != state.generation && generation != state.bound_generation)
        return -EKEYREVOKED;
    if (key_generation && key_generation < session->nvme.least_generation)
        return -EKEYREVOKED;
    if (generation == state.bound_generation && key_generation <= state.tls_key_generation)
        return 0;
    state.bound_generation = generation;
    state.tls_key_generation = MAX(state.tls_key_generation, key_generation);
    int r = session_store_credential_locked(node, session, &state, session->geometry);
    if (r == 0)
        atomic_store(&session->nvme.used_generation, generation);
    return r;
}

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
    if (request->force && state.tls_key_generation <= request->replaces)
        state.tls_key_generation = 0;
    int r = state.generation == session->credential.generation &&
                    state.bound_generation == session->credential.bound_generation &&
                    state.tls_key_generation == session->credential.tls_key_generation
                ? 0
                : session_store_credential_locked(node, session, &state, session->geometry);
    if (r == 0 && request->force && request->replaces >= session->nvme.least_generation)
        atomic_store(&session->nvme.least_generation, request->replaces + 1);
    return r;
}

/* A host that is let in by its address still gets a TLS key. */
static bool has_secrets(const struct session *session)
{
    return session_needs_secrets(session) || session_is_nvme_tcp(session);
}

static json_t *describe_dhchap(const struct node *node, const struct session *session)
{
    struct dhchap_secrets secrets =
        subsystem_secrets(&node->key, session->id, session->credential.generation);
    char host[INTERCHANGE_TEXT_SIZE], controller[INTERCHANGE_TEXT_SIZE];

    return json_pack("{ss ss}", "host_secret",
                     interchange_format(host, INTERCHANGE_DHCHAP, secrets.host),
                     "controller_secret",
                     interchange_format(controller, INTERCHANGE_DHCHAP, secrets.controller));
}

static json_t *describe_tls(const struct node *node, const struct session *session)
{
    char key_text[INTERCHANGE_TEXT_SIZE], identity_text[NVME_TLS_IDENTITY_TEXT_SIZE],
        derived_text[2 * NVME_TLS_KEY_BYTES + 1];
    uint8_t configured[NVME_TLS_KEY_BYTES], derived[NVME_TLS_KEY_BYTES];
    uint64_t generation = session->credential.generation;
    struct nvme_tls_identity identity;

    if (derive_tls_key(node, session, generation, NVME_TLS_STANDARD, &identity, derived) < 0)
        return NULL;
    subsystem_tls_key(configured, &node->key, session->id, generation);
    hex_encode(derived_text, derived, sizeof(derived));
    return json_pack("{ss ss ss}", "tls_key",
                     interchange_format(key_text, INTERCHANGE_TLS, configured), "tls_identity",
                     nvme_tls_format_identity(identity_text, &identity), "tls_psk", derived_text);
}

static json_t *describe_secrets(const struct node *node, const struct session *session)
{
    const struct credential_state *state = &session->credential;
    json_auto_t *secrets = json_pack("{sI sb}", "generation", (json_int_t)state->generation,
                                     "spent", credential_is_spent(state));

    if ((session_needs_secrets(session) &&
         json_object_update_new(secrets, describe_dhchap(node, session)) < 0) ||
        (session_is_nvme_tcp(session) &&
         json_object_update_new(secrets, describe_tls(node, session)) < 0))
        return NULL;
    return json_incref(secrets);
}

static json_t *describe(const struct node *node, const struct session *session)
{
    const char *host_nqn = session->nvme.host_nqn;
    char name[CREDENTIAL_NAME_SIZE];

    subsystem_name(name, &node->key, session->id);
    return json_pack(
        "{ss ss ss* so}", "subsystem_nqn", name, "host_nqn", host_nqn, "host_id",
        *session->nvme.access.host_nqn ? NULL : host_nqn + strlen(NVME_UUID_NQN_PREFIX), "secrets",
        has_secrets(session) ? describe_secrets(node, session) : json_null());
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
    int r = has_secrets(session) ? issue_if_due_locked(node, session, request) : 0;
    if (r < 0)
        return r;
    *reply = describe(node, session);
    return *reply ? 0 : -ENOMEM;
}

const struct session_protocol nvme_session_protocol = {
    .has_secrets = has_secrets,
    .issue_credential_locked = issue_credential_locked,
};
