/* The parts of the transport that need no RDMA device. */
#include <errno.h>
#include <infiniband/ib.h>
#include <string.h>

#include "common/macros.h"
#include "tests/unit/unit.h"
#include "transport/request.h"

enum {
    MAX_IO = 4096,
    CHUNK = MAX_IO + WIRE_HEADER_ROOM,
};

/* On the heap and of the exact size, so that ASan sees any byte read beyond it. */
static const char *parse(struct wire_header header, uint32_t offset, struct parsed_request *request)
{
    uint8_t *chunk = malloc(CHUNK);

    memset(chunk, 0xab, CHUNK);
    if (offset < CHUNK)
        memcpy(chunk + offset, &header, MIN(sizeof(header), CHUNK - offset));
    const char *fault = request_parse(chunk, CHUNK, MAX_IO, offset, request);
    free(chunk);
    return fault;
}

static struct wire_header read_header(uint16_t buffer_count, uint32_t bytes)
{
    return (struct wire_header){htole16(WIRE_READ),
                                htole16(32),
                                htole16(WIRE_NEED_INVALIDATE),
                                htole16(buffer_count),
                                {htole64(0x1000), htole32(7), htole32(bytes)}};
}

static struct wire_header write_header(uint16_t message_bytes)
{
    /* What follows a write's header is not part of it. */
    return (struct wire_header){
        htole16(WIRE_WRITE), htole16(message_bytes), 0xffff, 0xffff, {1, 2, 3}};
}

TEST(good_requests_are_read)
{
    struct parsed_request request;

    assert_null(parse(read_header(1, 512), 544, &request));
    assert_int_equal(request.kind, RTRS_READ);
    assert_int_equal(request.data_bytes, 512);
    assert_int_equal(request.message_bytes, 32);
    assert_int_equal(request.buffer_address, 0x1000);
    assert_int_equal(request.buffer_key, 7);
    assert_true(request.invalidate);

    assert_null(parse(write_header(28), MAX_IO + 28, &request));
    assert_int_equal(request.kind, RTRS_WRITE);
    assert_int_equal(request.data_bytes, MAX_IO);
    assert_false(request.invalidate);

    assert_null(parse(read_header(0, 0), 32, &request));
    assert_int_equal(request.data_bytes, 0);
    assert_false(request.invalidate);
}

TEST(bad_requests_are_named)
{
    const struct {
        struct wire_header header;
        uint32_t offset;
        const char *fault;
    } cases[] = {
        {write_header(32), CHUNK, "outside its chunk"},
        {write_header(32), CHUNK - 3, "past the end"},
        {read_header(1, 512), CHUNK - 8, "past the end"},
        {{.type = htole16(WIRE_NEW_KEY)}, 32, "unknown type"},
        {write_header(33), 32, "message is too long"},
        {write_header(RTRS_MAX_MESSAGE_BYTES + 1), 1024, "message is too long"},
        {write_header(32), MAX_IO + 33, "data is too long"},
        {read_header(2, 512), 544, "more than one buffer"},
        {read_header(0, 512), 544, "no buffer"},
        {read_header(1, 1024), 544, "differs in size"},
    };
    struct parsed_request request;

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_non_null(
            strstr(parse(cases[i].header, cases[i].offset, &request) ?: "", cases[i].fault));
}

TEST(the_offset_gets_the_bits_that_the_tag_leaves)
{
    assert_int_equal(immediate_offset_bits(1), 28);
    assert_int_equal(immediate_offset_bits(128), 21);
    assert_int_equal(immediate_offset_bits(129), 20);
    assert_int_equal(immediate_offset_bits(512), 19);
    assert_true(RTRS_MAX_IO_BYTES + WIRE_HEADER_ROOM <=
                1 << immediate_offset_bits(RTRS_MAX_QUEUE_DEPTH));
}

TEST(addresses_are_spelt_as_the_kernel_does)
{
    const struct {
        const char *text, *spelt;
        uint16_t port;
    } cases[] = {
        {"192.0.2.1", "ip:192.0.2.1", 1234},
        {"ip:192.0.2.1:7", "ip:192.0.2.1", 7},
        {"ip:2001:db8::1", "ip:2001:db8::1", 1234},
        {"[2001:db8::1]:40000", "ip:2001:db8::1", 40000},
        {"gid:fe80::2", "gid:fe80::2", 1234},
        {"gid:[fe80::2]:32767", "gid:fe80::2", 32767},
    };
    const char *bad[] = {"", "ip:", "host:1", "gid:192.0.2.1", "gid:[fe80::2]:32768"};
    char text[RTRS_ADDRESS_TEXT_SIZE];
    struct rtrs_address address;

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_int_equal(rtrs_address_parse(cases[i].text, &address), 0);
        assert_string_equal(rtrs_address_format(text, &address), cases[i].spelt);
        assert_int_equal(rtrs_address_port(&address), cases[i].port);
    }
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_int_equal(rtrs_address_parse(bad[i], &address), -EINVAL);
}

TEST(a_gid_has_the_service_id_that_the_kernel_client_asks_for)
{
    struct rtrs_address address;
    struct sockaddr_ib gid;

    assert_int_equal(rtrs_address_parse("gid:fe80::2", &address), 0);
    memcpy(&gid, &address, sizeof(gid));
    assert_int_equal(gid.sib_family, AF_IB);
    assert_int_equal(be64toh(gid.sib_sid), 0x013f0000 + 1234);
    assert_int_equal(gid.sib_sid_mask, UINT64_MAX);
    assert_int_equal(gid.sib_pkey, 0xffff);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_requests_are_read),
        cmocka_unit_test(bad_requests_are_named),
        cmocka_unit_test(the_offset_gets_the_bits_that_the_tag_leaves),
        cmocka_unit_test(addresses_are_spelt_as_the_kernel_does),
        cmocka_unit_test(a_gid_has_the_service_id_that_the_kernel_client_asks_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
