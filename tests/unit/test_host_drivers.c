#include <string.h>

#include "cli/core/options.h"
#include "host/drivers/driver.h"
#include "model/nvme_names.h"
#include "tests/unit/unit.h"

#define ATTACHMENT "att_0123456789abcdef01234567"
#define SESSION "ses_0123456789abcdef01234567"
#define OTHER_SESSION "ses_76543210fedcba9876543210"

TEST(every_driver_has_the_required_operations)
{
    for_each_driver (driver) {
        assert_true(driver->details_key && driver->has_details && driver->describe &&
                    driver->require);
        assert_true(driver->find && driver->inspect && driver->is_connected);
        assert_true(driver->map && driver->resize && driver->unmap && driver->recover);
        assert_true(driver->paths);
        assert_true(driver->hides_session || driver->drop_superseded);
    }
}

TEST(berthctl_completes_every_protocol)
{
    char names[PROTOCOL_LIST_SIZE], expected[2 * PROTOCOL_LIST_SIZE];

    snprintf(expected, sizeof(expected), "%s " AUTO_PROTOCOL, protocol_list(names, " ", " "));
    assert_string_equal(option_specs[OPTION_PROTOCOL].choices, expected);
}

TEST(the_host_knows_each_protocol_by_the_name_that_the_api_has)
{
    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++)
        assert_ptr_equal(protocol_named(protocol_names[each]), &host_protocols[each]);
}

TEST(only_an_absent_protocol_is_taken_for_the_default)
{
    assert_ptr_equal(protocol_named(NULL)->driver, &rnbd_driver);
    assert_null(protocol_named(""));
    assert_null(protocol_named("nvme"));
}

TEST(a_filter_tells_the_old_session_from_the_new)
{
    const struct device device = {.session = "prefix-" SESSION "-proof"};

    assert_true(device_passes(&device, (struct session_filter){0}));
    assert_true(device_passes(&device, (struct session_filter){.in_session = SESSION}));
    assert_false(device_passes(&device, (struct session_filter){.in_session = OTHER_SESSION}));
    assert_false(device_passes(&device, (struct session_filter){.not_in_session = SESSION}));
    assert_true(device_passes(&device, (struct session_filter){.not_in_session = OTHER_SESSION}));
}

/* Takes over `details`. */
static bool accepts(enum protocol number, json_t *details)
{
    const struct host_protocol *protocol = &host_protocols[number];
    const struct device_driver *driver = protocol->driver;
    json_auto_t *document =
        json_pack("{ss s{si sb} so*}", "session_id", SESSION, "credential", "generation", 1,
                  "spent", false, driver->details_key, details);

    return driver->has_details(
        &(struct attachment){document, ATTACHMENT, SESSION, protocol, .details = details});
}

TEST(no_driver_accepts_an_attachment_without_details)
{
    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        assert_false(accepts(each, NULL));
        assert_false(accepts(each, json_object()));
    }
}

static json_t *rnbd_details(const char *device_path)
{
    return json_pack("{ss ss ss}", "map_device", "line", "session_name", "name", "device_path",
                     device_path);
}

TEST(an_rnbd_device_path_has_to_be_the_id)
{
    assert_true(accepts(PROTOCOL_RNBD, rnbd_details(ATTACHMENT)));
    assert_false(accepts(PROTOCOL_RNBD, rnbd_details("other")));
}

static json_t *nvme_details(const char *host_nqn, const char *address)
{
    return json_pack("{ss s[{ss}]}", "host_nqn", host_nqn, "paths", "address", address);
}

TEST(nvme_details_cannot_add_options_for_the_kernel)
{
    assert_true(accepts(PROTOCOL_NVME_RDMA, nvme_details("nqn", "192.0.2.1")));
    assert_false(accepts(PROTOCOL_NVME_RDMA, nvme_details("nqn,tos=1", "192.0.2.1")));
    assert_false(accepts(PROTOCOL_NVME_RDMA, nvme_details("nqn", "192.0.2.1\n")));
}

static json_t *tcp_details(const char *identity)
{
    json_t *details = nvme_details("nqn", "192.0.2.1");

    json_object_set_new(details, "tls_identity", json_string(identity));
    return details;
}

#define IDENTITY_OF(session) "NVMe1R01 nqn " NVME_SUBSYSTEM_PREFIX "1-" session "-proof digest"

/* An unmap would not find a key of any other identity, and so leave it in the keyring. */
TEST(a_tls_identity_has_to_name_the_session)
{
    assert_true(accepts(PROTOCOL_NVME_TCP, tcp_details(IDENTITY_OF(SESSION))));
    assert_false(accepts(PROTOCOL_NVME_TCP, tcp_details(IDENTITY_OF(OTHER_SESSION))));
    assert_false(accepts(PROTOCOL_NVME_TCP, tcp_details(SESSION)));
    assert_false(accepts(PROTOCOL_NVME_TCP, tcp_details(NULL)));
}

static json_t *nbd_details(const char *export_name, const char *key)
{
    return json_pack("{ss s[] ss s{ss ss*}}", "uri", "nbd://", "uris", "export_name", export_name,
                     "tls", "username", "user", "key", key);
}

TEST(nbd_needs_an_export_name_and_a_key)
{
    assert_true(accepts(PROTOCOL_NBD, nbd_details("name", "key")));
    assert_false(accepts(PROTOCOL_NBD, nbd_details("", "key")));
    assert_false(accepts(PROTOCOL_NBD, nbd_details("name", NULL)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_driver_has_the_required_operations),
        cmocka_unit_test(berthctl_completes_every_protocol),
        cmocka_unit_test(the_host_knows_each_protocol_by_the_name_that_the_api_has),
        cmocka_unit_test(only_an_absent_protocol_is_taken_for_the_default),
        cmocka_unit_test(a_filter_tells_the_old_session_from_the_new),
        cmocka_unit_test(no_driver_accepts_an_attachment_without_details),
        cmocka_unit_test(an_rnbd_device_path_has_to_be_the_id),
        cmocka_unit_test(nvme_details_cannot_add_options_for_the_kernel),
        cmocka_unit_test(a_tls_identity_has_to_name_the_session),
        cmocka_unit_test(nbd_needs_an_export_name_and_a_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
