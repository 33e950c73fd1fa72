/* Connect and authentication: a queue names its subsystem and host, proves its secret, and is
 * admitted. All of this runs on the server thread. The NQNs are never logged, because for a host
 * that need not authenticate they serve as its credential. */
#include "blockd/frontend/nvme/internal.h"
#include "common/log_limit.h"

enum {
    LAST_CONTROLLER_ID = 0xffef,
    NEEDS_AUTHENTICATION = 1 << 17,
    /* Only keep-alives reveal a dead host, so a host that asks for none gets this timeout. */
    DEFAULT_KEEP_ALIVE_MS = 120000,

    /* The offsets by which a failed Connect points to the wrong parameter. */
    AT_QUEUE_ID = 42,
    AT_QUEUE_SIZE = 44,
    IN_DATA = 1 << 16,
    AT_CONTROLLER_ID = IN_DATA | offsetof(struct nvmf_connect_data, cntlid),
    AT_SUBSYSTEM = IN_DATA | offsetof(struct nvmf_connect_data, subsysnqn),
    AT_HOST = IN_DATA | offsetof(struct nvmf_connect_data, hostnqn),

    /* The security protocol and its two parameters, above a reserved byte. */
    DHCHAP_PROTOCOL = 0xe90101,
};

bool nvme_session_is_for(const struct session *session, const char *host_nqn,
                         const union endpoint *source)
{
    const struct nvme_access *access = &session->nvme.access;
    bool is_there = !access->address_count;

    for (size_t i = 0; i < access->address_count; i++)
        is_there |= endpoint_is_same_host(source, &access->addresses[i]);
    return session_is_nvme(session) && is_there &&
           credential_names_match(host_nqn, session->nvme.host_nqn);
}

static void log_refusal(const struct nvme_request *request, const char *reason)
{
    const struct nvme_target *target = target_of(request);
    struct queue_geometry ignored;
    const struct session *session =
        session_of(request)
            ?: target->ops->find(target->node, queue_of(request)->subsystem_nqn, &ignored);
    bool is_known = session && nvme_session_is_for(session, queue_of(request)->host_nqn,
                                                   &request->queue->source);

    log_warning_about(is_known ? session->tenant_id : "unknown NVMe hosts",
                      "refused an NVMe queue from %s: %s", request->queue->source_text, reason);
}

static uint16_t refuse_parameter(const struct nvme_request *request, uint32_t place,
                                 const char *reason, uint64_t *result)
{
    log_refusal(request, reason);
    *result = place;
    return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_CONNECT_INVALID_PARAM));
}

static bool copy_name(char name[NQN_SIZE], const char *field)
{
    size_t length = strnlen(field, NQN_SIZE);

    memset(name, 0, NQN_SIZE);
    memcpy(name, field, length % NQN_SIZE);
    return *name;
}

static uint16_t read_parameters(struct nvme_request *request, uint64_t *result)
{
    const struct nvmf_connect_data *data = request->data;
    const struct nvme_sqe *sqe = &request->sqe;
    struct queue *queue = queue_of(request);

    if ((uint16_t)le32toh(sqe->cdw10))
        return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_CONNECT_FORMAT));
    if (request->data_bytes != sizeof(*data))
        return INVALID_LENGTH;
    if (le32toh(sqe->cdw10) >> 16 != request->queue->id)
        return refuse_parameter(request, AT_QUEUE_ID, "its number is too high, or has changed",
                                result);
    if ((uint16_t)le32toh(sqe->cdw11) != request->queue->entries - 1)
        return refuse_parameter(request, AT_QUEUE_SIZE, "its size is out of range, or has changed",
                                result);
    if (!request->queue->id && le16toh(data->cntlid) != ANY_CONTROLLER)
        return refuse_parameter(request, AT_CONTROLLER_ID, "it asks for a static controller",
                                result);
    if (!copy_name(queue->subsystem_nqn, data->subsysnqn))
        return refuse_parameter(request, AT_SUBSYSTEM, "it names no subsystem", result);
    if (!copy_name(queue->host_nqn, data->hostnqn))
        return refuse_parameter(request, AT_HOST, "it names no host", result);
    memcpy(queue->host_id, data->hostid, UUID_BYTES);
    queue->controller.keep_alive_ms = le32toh(sqe->cdw12) ?: DEFAULT_KEEP_ALIVE_MS;
    request->queue->controller_id = le16toh(data->cntlid);
    return 0;
}

/* The ID is random. A counter would reveal other tenants' connects, and would start again after a
 * restart, while the host still has the old IDs. */
static uint16_t random_controller_id(void)
{
    uint16_t number;

    random_bytes(&number, sizeof(number));
    return number % LAST_CONTROLLER_ID + 1;
}

static uint16_t find_place(struct nvme_request *request, const struct session *session,
                           uint64_t *result)
{
    struct nvme_queue *queue = request->queue;
    int r;

    do {
        queue->controller_id = queue->id ? queue->controller_id : random_controller_id();
        r = controllers_check_place(queue, session);
    } while (r == -EEXIST && !queue->id);
    if (r == -EEXIST)
        return OUT_OF_SEQUENCE;
    if (r == -ERANGE)
        return refuse_parameter(request, AT_QUEUE_ID, "it has not been granted", result);
    /* Its controller may have just closed, so the host should start over. */
    if (r < 0)
        return refuse_parameter(request, AT_CONTROLLER_ID, "it has no controller", result) &
               ~NVME_SC_DNR;
    if (queue->id && queue->entries > queue_of(request)->geometry.queue_depth)
        return refuse_parameter(request, AT_QUEUE_SIZE, "it is too deep", result);
    *result = queue->controller_id;
    return 0;
}

static uint16_t request_admission(struct nvme_request *request, uint64_t result)
{
    queue_of(request)->stage = QUEUE_AWAITING_ADMISSION;
    nvme_answer_if_admitted(request, result);
    return ANSWERED_LATER;
}

/* Records that the host has proved the secret of that generation. */
static uint16_t use_secret(struct nvme_request *request, struct session *session,
                           uint64_t generation)
{
    const struct nvme_target *target = target_of(request);
    struct queue *queue = queue_of(request);

    if (target->ops->use_secret(target->node, session, generation, request->queue->key_generation) <
        0) {
        if (!session_of(request))
            queue->stage = QUEUE_AWAITING_ADMISSION;
        return BUSY;
    }
    RELAXED_STORE(&queue->generation, generation);
    return 0;
}

/* The host's only secret is then its TLS key, if it has used one. */
static uint16_t admit_by_address(struct nvme_request *request, struct session *session,
                                 uint64_t result)
{
    const struct nvme_queue *queue = request->queue;
    uint16_t status =
        queue->key_subsystem ? use_secret(request, session, queue->key_generation) : 0;

    return status ?: request_admission(request, result);
}

static const char *why_not_for(const struct session *session, const struct nvme_request *request)
{
    const struct nvme_queue *queue = request->queue;

    if (!nvme_session_is_for(session, queue_of(request)->host_nqn, &queue->source))
        return "its subsystem is for another host or address";
    if (queue->key_subsystem && strcmp(queue->key_subsystem, queue_of(request)->subsystem_nqn) != 0)
        return "its TLS key is another session's";
    return NULL;
}

static uint16_t connect_to_discovery(struct nvme_request *request, uint64_t *result)
{
    struct queue *queue = queue_of(request);

    if (request->queue->id)
        return refuse_parameter(request, AT_QUEUE_ID, "discovery has no IO queues", result);
    queue->stage = QUEUE_DISCOVERY;
    queue->geometry = (struct queue_geometry){NVME_ADMIN_ENTRIES, NVME_HANDSHAKE_DATA_BYTES};
    *result = request->queue->controller_id = random_controller_id();
    return 0;
}

static struct session *find_session(const struct nvme_queue *of)
{
    const struct nvme_target *target = of->context;
    struct queue *queue = of->state;

    return target->ops->find(target->node, queue->subsystem_nqn, &queue->geometry);
}

uint16_t connect_queue(struct nvme_request *request, uint64_t *result)
{
    struct queue *queue = queue_of(request);
    uint16_t status = read_parameters(request, result);

    if (status)
        return status;
    if (strcmp(queue->subsystem_nqn, NVME_DISC_SUBSYS_NAME) == 0)
        return connect_to_discovery(request, result);
    struct session *session = find_session(request->queue);
    if (!session)
        return refuse_parameter(request, AT_SUBSYSTEM, "there is no such subsystem", result);
    const char *reason = why_not_for(session, request);
    if (reason) {
        log_refusal(request, reason);
        return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_CONNECT_INVALID_HOST));
    }
    status = find_place(request, session, result);
    if (status)
        return status;
    if (!session_needs_secrets(session))
        return admit_by_address(request, session, *result);
    queue->stage = QUEUE_AUTHENTICATING;
    *result |= NEEDS_AUTHENTICATION;
    return 0;
}

static enum dhchap_outcome exchange(struct nvme_request *request, struct session *session)
{
    const struct nvme_target *target = target_of(request);
    struct queue *queue = queue_of(request);
    struct dhchap_parties parties = {queue->host_nqn, .subsystem_nqn = queue->subsystem_nqn};

    if (request->sqe.fabrics_type == nvme_fabrics_type_auth_receive)
        return dhchap_handle_receive(&queue->chap, request->data, request->data_bytes);
    target->ops->get_secrets(target->node, session, &parties);
    enum dhchap_outcome outcome =
        dhchap_handle_send(&queue->chap, &parties, request->data, request->data_bytes);
    explicit_bzero(&parties, sizeof(parties));
    return outcome;
}

/* If an admitted queue fails to prove new secrets, it keeps the access that its old secrets gave
 * it. */
uint16_t connect_authenticate(struct nvme_request *request, UNUSED uint64_t *result)
{
    struct session *session = session_of(request) ?: find_session(request->queue);
    struct queue *queue = queue_of(request);

    if (le32toh(request->sqe.cdw10) >> 8 != DHCHAP_PROTOCOL || !request->sqe.cdw11)
        return INVALID_FIELD;
    if (le32toh(request->sqe.cdw11) != request->data_bytes)
        return INVALID_LENGTH;
    if (!session)
        return OUT_OF_SEQUENCE;
    enum dhchap_outcome outcome = exchange(request, session);
    if (outcome == DHCHAP_FAILED)
        log_refusal(request, "its secret is wrong, or has been replaced");
    if (outcome != DHCHAP_SUCCEEDED)
        return outcome == DHCHAP_OUT_OF_TURN ? OUT_OF_SEQUENCE : 0;
    uint16_t status = use_secret(request, session, queue->chap.generation);
    return status || session_of(request) ? status : request_admission(request, 0);
}

int connect_admit(struct nvme_queue *candidate, struct nvme_admission *admission)
{
    const struct nvme_target *target = candidate->context;
    struct session *session = find_session(candidate);
    struct queue *queue = candidate->state;
    void *transport_session;

    if (!session)
        return -ENOENT;
    int r =
        target->ops->admit(target->node, session, candidate, &queue->geometry, &transport_session);
    if (r == 0)
        *admission =
            (struct nvme_admission){session, transport_session, queue->geometry.max_io_bytes};
    return r;
}
