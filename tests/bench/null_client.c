#include "tests/bench/null_client.h"

#include "blockd/frontend/rnbd.h"
#include "blockd/frontend/rnbd_wire.h"
#include "blockd/session.h"

/* More than the API allows, since the API's highest limit would throttle this benchmark. */
static const struct qos generous = {.meters[QOS_ALL_LANES][QOS_OPERATIONS].limit = 100000000};

void null_tenant_init(struct qos_tenant *tenant)
{
    qos_tenant_init(tenant);
    qos_tenant_configure(tenant, &generous, monotonic_ns());
}

static void attach_volume(const struct null_client *client, struct session *session,
                          uint32_t device_id)
{
    struct volume *volume = malloc(sizeof(*volume));
    struct attachment *attachment = malloc(sizeof(*attachment));
    struct attachment **bucket = &session->buckets[device_id % SESSION_BUCKETS];

    assert(volume && attachment);
    *volume = (struct volume){
        .size_bytes = client->volume_bytes, .block_bytes = 512, .store = client->store};
    int r =
        qos_volume_add(&volume->qos, client->port->throttle->pools, client->tenant, monotonic_ns());
    assert(r == 0);
    qos_volume_configure(&volume->qos, &generous, monotonic_ns());
    *attachment = (struct attachment){.session = session,
                                      .volume = volume,
                                      .device_id = device_id,
                                      .mode = ACCESS_READ_WRITE,
                                      .next_in_bucket = *bucket};
    attachment_prepare(attachment, client->port);
    *bucket = attachment;
}

/* Each step is one-to-one on a power of two. */
static uint64_t scatter(uint64_t number, uint64_t count)
{
    number = number * 0x9E3779B1 % count;
    number ^= number >> 7;
    return number * 0x85EBCA6B % count;
}

void null_client_refill(struct null_client *client, unsigned tag)
{
    uint64_t block = scatter(client->requests++, client->volume_bytes / NULL_IO_BYTES);
    const struct rnbd_io message = {
        .header.type = htole16(RNBD_IO),
        .device_id = htole32(1 + tag % client->volumes),
        .sector = htole64(block * NULL_IO_BYTES >> RNBD_SECTOR_SHIFT),
        .op = htole32(client->kind == RTRS_READ ? RNBD_OP_READ : RNBD_OP_WRITE),
        .bytes = htole32(NULL_IO_BYTES),
    };

    null_path_place(client->path, tag, client->kind, &message, sizeof(message));
}

void null_client_connect(struct null_client *client)
{
    static const struct rtrs_server_ops ops = {.request = rnbd_handle_request};
    const struct rtrs_server_config config = {
        .ops = &ops, .request_state_bytes = sizeof(struct rnbd_request_state)};
    struct session *session = calloc(1, sizeof(*session));

    assert(session && client->volumes && powerof2(client->volume_bytes));
    client->path = null_path_new(client->poller, &config, session);
    for (unsigned id = 1; id <= client->volumes; id++)
        attach_volume(client, session, id);
    for (unsigned tag = 0; tag < NULL_DEPTH; tag++)
        null_client_refill(client, tag);
}
