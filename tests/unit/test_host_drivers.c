#include <string.h>

#include "cli/core/options.h"
#include "host/drivers/driver.h"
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
    char names[PROTOCOL_LIST_SIZE];

    assert_string_equal(option_specs[OPTION_PROTOCOL].choices, protocol_list(names, " ", " "));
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
static bool accepts(const struct device_driver *driver, json_t *details)
{
    json_auto_t *document =
        json_pack("{ss s{si sb} so*}", "session_id", SESSION, "credential", "generation", 1,
                  "spent", false, driver->details_key, details);

    return driver->has_details(
        &(struct attachment){document, ATTACHMENT, SESSION, .details = details});
}

TEST(no_driver_accepts_an_attachment_without_details)
{
    for_each_driver (driver) {
        assert_false(accepts(driver, NULL));
        assert_false(accepts(driver, json_object()));
    }
}

static json_t *rnbd_details(const char *device_path)
{
    return json_pack("{ss ss ss}", "map_device", "line", "session_name", "name", "device_path",
                     device_path);
}

TEST(an_rnbd_device_path_has_to_be_the_id)
{
    assert_true(accepts(&rnbd_driver, rnbd_details(ATTACHMENT)));
    assert_false(accepts(&rnbd_driver, rnbd_details("other")));
}

static json_t *nvme_details(const char *host_nqn, const char *address)
{
    return json_pack("{ss s[{ss}]}", "host_nqn", host_nqn, "paths", "address", address);
}

TEST(nvme_details_cannot_add_options_for_the_kernel)
{
    assert_true(accepts(&nvme_driver, nvme_details("nqn", "192.0.2.1")));
    assert_false(accepts(&nvme_driver, nvme_details("nqn,tos=1", "192.0.2.1")));
    assert_false(accepts(&nvme_driver, nvme_details("nqn", "192.0.2.1\n")));
}

static json_t *nbd_details(const char *export_name, const char *key)
{
    return json_pack("{ss s[] ss s{ss ss*}}", "uri", "nbd://", "uris", "export_name", export_name,
                     "tls", "username", "user", "key", key);
}

TEST(nbd_needs_an_export_name_and_a_key)
{
    assert_true(accepts(&nbd_driver, nbd_details("name", "key")));
    assert_false(accepts(&nbd_driver, nbd_details("", "key")));
    assert_false(accepts(&nbd_driver, nbd_details("name", NULL)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_driver_has_the_required_operations),
        cmocka_unit_test(berthctl_completes_every_protocol),
        cmocka_unit_test(only_an_absent_protocol_is_taken_for_the_default),
        cmocka_unit_test(a_filter_tells_the_old_session_from_the_new),
        cmocka_unit_test(no_driver_accepts_an_attachment_without_details),
        cmocka_unit_test(an_rnbd_device_path_has_to_be_the_id),
        cmocka_unit_test(nvme_details_cannot_add_options_for_the_kernel),
        cmocka_unit_test(nbd_needs_an_export_name_and_a_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
