#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "auth/export.h"
#include "common/hex.h"
#include "tests/unit/unit.h"

static const struct credential_key key = {.id = 1, .secret = "0123456789abcdef0123456789abcdef"};
static const struct credential_claim claim = {"ses_0123456789abcdef01234567", .generation = 3};
static const uint8_t first[CREDENTIAL_CLIENT_BYTES] = {1}, second[CREDENTIAL_CLIENT_BYTES] = {2};

/* Mapped clients repeat their name after an upgrade. The proof is from Python's hmac module. */
TEST(a_name_keeps_its_form)
{
    char name[CREDENTIAL_NAME_SIZE];
    struct credential_claim parsed;

    credential_name(name, &key, &claim);
    assert_string_equal(name,
                        "berth-1-ses_0123456789abcdef01234567-3-5aa7cb0dcf930f3067a2cf0e738560f0");
    assert_int_equal(credential_verify(&key, name, &parsed), 0);
    assert_string_equal(parsed.session_id, claim.session_id);
    assert_int_equal(parsed.generation, 3);
}

TEST(a_suffix_asks_for_fused_reads)
{
    const char *fused =
        "berth-1-ses_0123456789abcdef01234567-3-5aa7cb0dcf930f3067a2cf0e738560f0-fused";
    char name[CREDENTIAL_NAME_SIZE];
    struct credential_claim parsed;

    assert_int_equal(credential_verify(&key, fused, &parsed), 0);
    assert_true(parsed.fuses_reads);
    credential_name(name, &key, &parsed);
    assert_string_equal(name, fused);
    snprintf(name, sizeof(name), "%s-fused", fused);
    assert_int_equal(credential_verify(&key, name, &parsed), -EACCES);
    credential_name(name, &key, &claim);
    assert_int_equal(credential_verify(&key, name, &parsed), 0);
    assert_false(parsed.fuses_reads);
}

TEST(any_change_to_a_name_or_the_key_is_noticed)
{
    struct credential_key other = key;
    char name[CREDENTIAL_NAME_SIZE] = "", changed[CREDENTIAL_NAME_SIZE];
    struct credential_claim parsed;

    credential_name(name, &key, &claim);
    for (size_t i = 0; i <= strlen(name); i++) {
        memcpy(changed, name, sizeof(name));
        changed[i] ^= 1;
        assert_int_equal(credential_verify(&key, changed, &parsed), -EACCES);
        changed[i] = '\0';
        assert_int_equal(credential_verify(&key, changed, &parsed), name[i] ? -EACCES : 0);
    }
    other.secret[31] ^= 1;
    assert_int_equal(credential_verify(&other, name, &parsed), -EACCES);
}

/* NBD clients, too, repeat their name and key after an upgrade. */
TEST(an_exports_secrets_keep_their_form)
{
    const char *id = "att_0123456789abcdef01234567";
    char name[CREDENTIAL_NAME_SIZE], parsed[ID_SIZE], hex[2 * EXPORT_KEY_BYTES + 1];
    uint8_t tls_key[EXPORT_KEY_BYTES];

    export_name(name, &key, id);
    assert_string_equal(name,
                        "nbd-1-att_0123456789abcdef01234567-1f56bf3792168ea56b1488f819f9da44");
    assert_int_equal(export_verify(&key, name, parsed), 0);
    assert_string_equal(parsed, id);
    export_tls_key(tls_key, &key, id);
    hex_encode(hex, tls_key, sizeof(tls_key));
    assert_string_equal(hex, "fc3bfc02215c98b2e072dd4b3db827cf508a412fff19218962d808e4c5bb7b52");
}

TEST(the_first_client_keeps_a_credential_past_its_expiry)
{
    struct credential_state credential = {0};

    assert_true(credential_needs_renewal(&credential, 0));
    credential_issue(&credential, 100);
    assert_false(credential_is_spent(&credential));
    assert_int_equal(credential_redeem(&credential, 1, first, 99), 1);
    assert_true(credential_is_spent(&credential));
    assert_false(credential_needs_renewal(&credential, 1000));
    assert_int_equal(credential_redeem(&credential, 1, first, 1000), 0);
    assert_int_equal(credential_redeem(&credential, 1, second, 99), -EKEYREJECTED);
}

TEST(an_unused_credential_expires_and_stays_dead_after_renewal)
{
    struct credential_state credential = {0};

    credential_issue(&credential, 100);
    assert_int_equal(credential_redeem(&credential, 1, first, 100), -EKEYEXPIRED);
    assert_true(credential_needs_renewal(&credential, 100));
    credential_issue(&credential, 200);
    assert_int_equal(credential_redeem(&credential, 1, first, 101), -EKEYREVOKED);
    assert_int_equal(credential_redeem(&credential, 3, first, 101), -EKEYREVOKED);
    assert_int_equal(credential_redeem(&credential, 2, first, 101), 1);
}

TEST(a_used_generation_lasts_until_the_next_is_used)
{
    struct credential_state credential = {0};

    credential_issue(&credential, 100);
    assert_int_equal(credential_redeem(&credential, 1, first, 0), 1);
    credential_issue(&credential, 100);
    assert_int_equal(credential_redeem(&credential, 1, first, 0), 0);
    assert_int_equal(credential_redeem(&credential, 2, second, 0), 1);
    assert_int_equal(credential_redeem(&credential, 1, first, 0), -EKEYREVOKED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_keeps_its_form),
        cmocka_unit_test(a_suffix_asks_for_fused_reads),
        cmocka_unit_test(any_change_to_a_name_or_the_key_is_noticed),
        cmocka_unit_test(an_exports_secrets_keep_their_form),
        cmocka_unit_test(the_first_client_keeps_a_credential_past_its_expiry),
        cmocka_unit_test(an_unused_credential_expires_and_stays_dead_after_renewal),
        cmocka_unit_test(a_used_generation_lasts_until_the_next_is_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
