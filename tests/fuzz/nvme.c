/* A host's request for an NVMe queue, and then its capsules, through the front end to the store.
 * This file stands in for the transport, and admits at once. */
#include "blockd/frontend/nvme/internal.h"
#include "tests/fuzz/fake_volume.h"
#include "tests/fuzz/fuzz.h"
#include "transport/nvme_capsule.h"

enum {
    MAX_IO_BYTES = 16384,
    MAX_COMMANDS = 32,
};

static const struct queue_geometry geometry = {16, MAX_IO_BYTES};
static struct session session = {.id = "ses", .tenant_id = "ten", .nvme.host_nqn = "host"};
static struct nvme_config config;
static unsigned unanswered;

static void answer(UNUSED struct nvme_request *request, uint16_t status, UNUSED uint64_t result)
{
    assert(unanswered && status < 1 << 15);
    unanswered--;
}

/* No input can guess a challenge's response. */
static void answer_if_admitted(struct nvme_request *request, uint64_t result)
{
    struct nvme_admission admission;
    int r = config.ops->admit(request->queue, &admission)
                ?: config.ops->add(request->queue, &admission);

    assert(r == 0 && session.nvme.access.address_count && !request->queue->user);
    request->queue->user = admission.user;
    config.ops->joined(request->queue);
    answer(request, 0, result);
}

static void handle_on_server(struct nvme_request *request, nvme_handler *handle)
{
    uint64_t result = 0;
    uint16_t status = handle(request, &result);

    answer(request, status, result);
}

static void park(UNUSED struct nvme_request *request)
{
}

static void stay_open(UNUSED struct nvme_queue *queue, UNUSED const char *reason)
{
}

static const struct nvme_transport transport = {
    .in_capsule_bytes = NVME_IN_CAPSULE_BYTES,
    .answer = answer,
    .answer_if_admitted = answer_if_admitted,
    .park = park,
    .handle_on_server = handle_on_server,
    .close = stay_open,
};

static struct session *find(UNUSED void *node, const char *name, struct queue_geometry *found)
{
    *found = geometry;
    return strcmp(name, "subsystem") == 0 ? &session : NULL;
}

static void get_secrets(UNUSED void *node, UNUSED struct session *of,
                        struct dhchap_parties *parties)
{
    parties->secrets[parties->secret_count++] = (struct dhchap_secrets){.generation = 1};
}

static int admit(UNUSED void *node, UNUSED struct session *to,
                 UNUSED const struct nvme_queue *queue, UNUSED struct queue_geometry *given,
                 void **transport_session)
{
    *transport_session = NULL;
    return 0;
}

static unsigned grant(UNUSED void *node, UNUSED struct session *to,
                      UNUSED const struct nvme_queue *admin, unsigned wanted)
{
    assert(wanted);
    return 1;
}

static void discover(UNUSED void *node, UNUSED const char *host, const union endpoint *source,
                     struct nvme_discovery *discovery)
{
    for (uint16_t port = 1; port < 10; port++)
        nvme_discovery_add(discovery, "subsystem", source, port, false);
}

void fuzz_set_up(void)
{
    static const struct nvme_target_ops ops = {find, get_secrets, NULL, admit, grant, discover};
    static struct nvme_target target = {.ops = &ops};

    config = nvme_target_config(&target);
    fake_volume_set_up();
    fake_attachment.session = &session;
    list_init(&session.watchers);
    session.buckets[fake_attachment.device_id] = &fake_attachment;
    session.nvme.access.addresses[0].any.sa_family = AF_INET;
}

/* For each command, the input holds the command, the number of bytes in its capsule, the number of
 * data bytes that follow, and those bytes. */
static void take_command(struct input *input, struct nvme_request *request)
{
    uint32_t max_bytes = request->queue->user ? MAX_IO_BYTES : NVME_HANDSHAKE_DATA_BYTES;
    struct nvme_transfer transfer;
    uint16_t counts[2];

    input_take(input, &request->sqe, sizeof(request->sqe));
    input_take(input, counts, sizeof(counts));
    uint32_t in_capsule = counts[0] % (NVME_IN_CAPSULE_BYTES + 1);
    if (nvme_capsule_read(NVMF_TRTYPE_RDMA, &request->sqe, in_capsule, max_bytes, &transfer))
        return;
    assert(transfer.bytes <= max_bytes && (transfer.kind != NVME_NO_DATA || !transfer.bytes));
    assert(transfer.kind != NVME_IN_CAPSULE ||
           (transfer.address <= in_capsule && transfer.address + transfer.bytes <= in_capsule));
    request->data = calloc(1, transfer.bytes ?: 1);
    request->data_bytes = transfer.bytes;
    request->state = calloc(1, config.request_state_bytes);
    input_take(input, request->data, MIN(counts[1], transfer.bytes));
    unanswered++;
    config.ops->request(request);
    while (fake_volume_run())
        continue;
    assert(unanswered <= 4); /* requests for events */
}

/* An IO queue needs a controller. This one has the ID that the seeds name. */
static void add_controller(struct nvme_queue *admin)
{
    admin->state = calloc(1, config.queue_state_bytes);
    admin->controller_id = ANY_CONTROLLER;
    int r = config.ops->add(admin, &(struct nvme_admission){.user = &session});
    assert(r == 0);
    admin->user = &session;
    controller_allow_io_queues(admin, NVME_MAX_IO_QUEUES);
}

static void free_queue(struct nvme_queue *queue)
{
    if (queue->user)
        config.ops->remove(queue, false);
    free(queue->state);
}

void fuzz_one(unsigned choice, struct input input)
{
    struct nvme_queue admin = {&transport, .source.any.sa_family = AF_INET, .source_text = "",
                               .context = config.context};
    struct nvme_queue queue = admin;
    struct nvme_request requests[MAX_COMMANDS] = {0};
    uint8_t private_data[NVME_CM_DATA_BYTES];

    if (nvme_capsule_read_request(private_data,
                                  input_take(&input, private_data, sizeof(private_data)), &queue.id,
                                  &queue.entries))
        return;
    assert(queue.entries >= NVME_LEAST_ENTRIES && queue.entries <= NVME_MAX_ENTRIES);
    session.nvme.access.address_count = choice & 1;
    fake_attachment.mode = choice & 2 ? ACCESS_READ_ONLY : ACCESS_READ_WRITE;
    unanswered = 0;
    if (queue.id)
        add_controller(&admin);
    queue.state = calloc(1, config.queue_state_bytes);
    for (size_t i = 0; i < MAX_COMMANDS && input.count; i++) {
        requests[i].queue = &queue;
        take_command(&input, &requests[i]);
        list_for_each (struct session_watcher, watcher, &session.watchers, link)
            watcher->changed(watcher, le32toh(requests[i].sqe.nsid));
    }
    if (queue.user)
        config.ops->left(&queue);
    for (size_t i = 0; i < MAX_COMMANDS; i++) {
        free(requests[i].data);
        free(requests[i].state);
    }
    free_queue(&queue);
    free_queue(&admin);
}
