/* The RTRS handshake in both directions, and a request from its chunk through RNBD to the store. */
#include "blockd/frontend/rnbd.h"
#include "blockd/session.h"
#include "common/os/pages.h"
#include "tests/fuzz/fake_volume.h"
#include "tests/fuzz/fuzz.h"
#include "transport/handshake.h"
#include "transport/request.h"

enum {
    MAX_IO_BYTES = 4096,
    CHUNK_BYTES = MAX_IO_BYTES + WIRE_HEADER_ROOM,
};

static struct session session = {.tenant_id = "ten"};
static unsigned answers;

void rtrs_answer(UNUSED struct rtrs_request *request, int status)
{
    assert(status <= 0);
    answers++;
}

void rtrs_reject(UNUSED struct rtrs_request *request, UNUSED const char *reason)
{
    answers++;
}

void fuzz_set_up(void)
{
    fake_volume_set_up();
    fake_attachment.session = &session;
    session.buckets[fake_attachment.device_id] = &fake_attachment;
}

/* The input holds the offset in the chunk at which its bytes go, the claimed offset of the header,
 * and the bytes. */
static void take_request(struct input input)
{
    AUTO(free_text) char *chunk = calloc(1, CHUNK_BYTES);
    struct rnbd_request_state state = {0};
    struct parsed_request parsed;
    uint16_t places[2];

    input_take(&input, places, sizeof(places));
    size_t start = places[0] % CHUNK_BYTES;
    input_take(&input, chunk + start, CHUNK_BYTES - start);
    if (request_parse((uint8_t *)chunk, CHUNK_BYTES, MAX_IO_BYTES, places[1], &parsed))
        return;

    AUTO(free_text) char *data = input_copy((struct input){(uint8_t *)chunk, parsed.data_bytes});
    AUTO(free_text)
    char *message = input_copy((struct input){parsed.message, parsed.message_bytes});
    struct rtrs_request request = {parsed.kind, parsed.data_bytes, data, &state, NULL};
    answers = 0;
    rnbd_handle_request(&session, &request, message, parsed.message_bytes);
    fake_volume_run();
    assert(answers == 1);
}

static void take_clients_handshake(const char *bytes, size_t count)
{
    const struct wire_info_request *info = (const void *)bytes;
    struct wire_connect request;
    const char *reason;

    if (handshake_read_connect(bytes, count, 1025, &request, &reason) == 0)
        assert(le16toh(request.connection) < 1025);
    if (handshake_is_info_request(info, count))
        assert(strlen(info->name) < RTRS_NAME_SIZE);
}

static void take_servers_handshake(const char *bytes, size_t count)
{
    struct remote_chunk chunks[RTRS_MAX_QUEUE_DEPTH];
    struct wire_accept reply;
    struct offer offer;

    if (handshake_read_reply(bytes, count, &reply) == 0 &&
        handshake_read_offer(&reply, &offer) == 0)
        handshake_read_chunks(&offer, (const void *)(bytes + sizeof(reply)), count - sizeof(reply),
                              chunks);
}

void fuzz_one(unsigned choice, struct input input)
{
    AUTO(free_text) char *copy = input_copy(input);

    fake_attachment.mode = choice % 4 ? ACCESS_READ_WRITE : ACCESS_READ_ONLY;
    if (choice % 4 < 2)
        take_request(input);
    else
        (choice % 4 == 2 ? take_clients_handshake : take_servers_handshake)(copy, input.count);
}
