#include "blockd/control/admit/nvme_admission.h"

#include "auth/subsystem.h"
#include "blockd/control/admit/nvme_credentials.h"
#include "blockd/control/admit/nvme_queue_grants.h"
#include "blockd/control/admit/resource_grants.h"
#include "common/index.h"
#include "common/log_limit.h"
#include "transport/nvme_rdma.h"

static struct session *find_over_rdma(void *node, const char *name, struct queue_geometry *geometry)
{
    return subsystem_find(node, NVME_OVER_RDMA, name, geometry);
}

static struct session *find_over_tcp(void *node, const char *name, struct queue_geometry *geometry)
{
    return subsystem_find(node, NVME_OVER_TCP, name, geometry);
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
    *transport_session = session->tcp ? (void *)session->tcp : session->paths;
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
    enum nvme_medium medium;
    const char *host_nqn;
    const union endpoint *source;
    struct nvme_discovery *discovery;
};

static void list_rdma_paths(const struct search *search, const char *name)
{
    const struct advertised *paths = &search->node->advertised[FABRIC_NVME];

    for (size_t i = 0; i < paths->count; i++) {
        const union endpoint address = address_as_endpoint(&paths->paths[i].address);
        nvme_discovery_add(search->discovery, name, &address, i + 1, false);
    }
}

static void list_tcp_paths(const struct search *search, const char *name)
{
    const struct options *options = search->node->options;

    for (size_t i = 0; i < options->nvme_tcp_listener_count; i++) {
        const struct socket_listener_config *path = &options->nvme_tcp_listeners[i];
        nvme_discovery_add(search->discovery, name, &path->address.endpoint,
                           MAX_ADVERTISED_PATHS + i + 1, path->tls_required);
    }
}

/* Leaves out a session that uses the host's own NQN. That NQN is no secret, so it must not lead to
 * the subsystem's name, which lets a host in. */
static void list_if_own(void *object, void *context)
{
    const struct session *session = object;
    const struct search *search = context;
    char name[CREDENTIAL_NAME_SIZE];

    if (session->nvme.medium != search->medium || *session->nvme.access.host_nqn ||
        !nvme_session_is_for(session, search->host_nqn, search->source))
        return;
    subsystem_name(name, &search->node->key, session->id);
    (session_is_nvme_tcp(session) ? list_tcp_paths : list_rdma_paths)(search, name);
}

static void discover(struct search search)
{
    NODE_LOCKED(search.node);

    index_for_each(&search.node->sessions, list_if_own, &search);
}

static void discover_over_rdma(void *node, const char *host_nqn, const union endpoint *source,
                               struct nvme_discovery *discovery)
{
    discover((struct search){node, NVME_OVER_RDMA, host_nqn, source, discovery});
}

static void discover_over_tcp(void *node, const char *host_nqn, const union endpoint *source,
                              struct nvme_discovery *discovery)
{
    discover((struct search){node, NVME_OVER_TCP, host_nqn, source, discovery});
}

struct nvme_config subsystem_config(struct node *node, enum nvme_medium medium)
{
    static const struct nvme_target_ops ops[NVME_MEDIUM_COUNT] = {
        [NVME_OVER_RDMA] = {find_over_rdma, subsystem_get_secrets, subsystem_use_secret,
                            admit_queue, grant_queues, discover_over_rdma},
        [NVME_OVER_TCP] = {find_over_tcp, subsystem_get_secrets, subsystem_use_secret, admit_queue,
                           grant_queues, discover_over_tcp},
    };
    struct nvme_target *target = &node->nvme[medium];

    *target = (struct nvme_target){&ops[medium], .node = node};
    for (size_t i = 0; i < node->options->pool_count; i++)
        target->has_cache |= node->options->pools[i].write_back;
    return nvme_target_config(target);
}
