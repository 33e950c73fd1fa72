#include "blockd/frontend/nvme_tcp/internal.h"
#include "common/hex.h"
#include "tests/unit/unit.h"

/* The key, the names and the digests are libnvme's test vectors. */
TEST(both_derivations_give_the_identities_that_libnvme_gives)
{
    static const char *const digests[] = {
        [NVME_TLS_STANDARD] = "iSbjiStwJ/1TrTvDlt2fjFmzvsytOJelidNnA+X5lEU=",
        [NVME_TLS_OLD_LIBNVME] = "66GuqV08TsAGII39teWUfwQwizjv06Jy8jOcX3NAAzM=",
    };
    struct nvme_tls_identity identity = {"nqn.psk-test-host", "nqn.psk-test-subsys", ""};
    uint8_t configured[NVME_TLS_KEY_BYTES], key[NVME_TLS_KEY_BYTES];

    assert_int_equal(hex_decode(configured, sizeof(configured),
                                "5512dbb6737d0106f65975b773dfb011ffc344bcf442e2dd6d8bc4870b5d5b03"),
                     0);
    for (enum nvme_tls_derivation each = 0; each < NVME_TLS_DERIVATION_COUNT; each++) {
        assert_int_equal(nvme_tls_derive(configured, each, &identity, key), 0);
        assert_string_equal(identity.digest, digests[each]);
    }
}

static const char *find_no_fault(UNUSED struct nvme_queue *queue, UNUSED uint32_t silent_ms)
{
    return NULL;
}

/* Why a check closes a queue that has carried so many bytes, or NULL. */
static const char *failure_after(uint64_t bytes, bool has_tls)
{
    static const struct nvme_ops ops = {.check = find_no_fault};
    static const struct nvme_config commands = {&ops, NULL, 1, 1};
    static const struct socket_listener_config listener;
    struct tcp_connection connection = {.peer.listener = &listener};
    struct ring ring;

    if (has_tls)
        assert_int_equal(gnutls_init(&connection.peer.channel.tls, GNUTLS_SERVER), 0);
    assert_int_equal(mailbox_init(&ring.mailbox), 0);
    assert_int_equal(tcp_queue_new(&connection, &commands), 0);
    connection.queue->stream.ring = &ring;
    tcp_count_key_use(connection.queue, bytes);
    tcp_queue_check(connection.queue);
    mailbox_dispatch(&ring.mailbox);
    const char *failure = connection.queue->failure;

    tcp_queue_free(connection.queue);
    mailbox_destroy(&ring.mailbox);
    gnutls_deinit(connection.peer.channel.tls);
    return failure;
}

TEST(a_connection_ends_when_its_key_has_protected_four_tebibytes)
{
    const uint64_t limit = 4ULL << 40;

    assert_null(failure_after(limit - 4096, true));
    assert_non_null(failure_after(limit, true));
    assert_null(failure_after(limit, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_derivations_give_the_identities_that_libnvme_gives),
        cmocka_unit_test(a_connection_ends_when_its_key_has_protected_four_tebibytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
