/* The API's operations on tokens, tenants, hosts, policies, pools and nodes, without HTTP. */
#include "api/catalog/audit.h"
#include "api/catalog/nodes.h"
#include "api/core/audit_trim.h"
#include "api/core/catalog_share.h"
#include "api/nodes/reports.h"
#include "api/ops/hosts.h"
#include "api/ops/node_join.h"
#include "api/ops/nodes.h"
#include "api/ops/policies.h"
#include "api/ops/pools.h"
#include "api/ops/tenants.h"
#include "api/ops/tokens.h"
#include "tests/unit/rig.h"
#include "tests/unit/unit.h"

static struct token issue_admin_token(char secret[TOKEN_SIZE], int64_t expires_at)
{
    struct token token = {.role = ROLE_ADMIN, .expires_at = expires_at};

    TEXT_SET(token.tenant_id, rig.tenant_id);
    assert_int_equal(RUN(token_issue(op, &token, secret)), 0);
    return token;
}

TEST(a_token_works_until_its_owner_revokes_it_or_it_expires)
{
    char secret[TOKEN_SIZE], expired_secret[TOKEN_SIZE];
    const struct token token = issue_admin_token(secret, 0);

    issue_admin_token(expired_secret, time(NULL) - 1);
    assert_refused(token_authenticate(op, expired_secret), "unauthenticated");
    assert_refused(token_revoke(op, rig.tenant_id, secret), "invalid_request");
    assert_refused(token_revoke(op, "", token.id), "invalid_request");
    assert_int_equal(RUN(token_authenticate(op, secret)), 0);
    assert_string_equal(rig.op.caller.tenant_id, rig.tenant_id);
    assert_int_equal(RUN(token_revoke(op, rig.tenant_id, token.id)), 0);
    assert_refused(token_authenticate(op, secret), "unauthenticated");
}

TEST(a_forced_delete_needs_a_suspended_tenant_and_revokes_its_tokens)
{
    const struct tenant active = rig_tenant();
    struct tenant suspended = active;
    char secret[TOKEN_SIZE];

    issue_admin_token(secret, 0);
    rig_add_volume("disk", NULL);
    assert_refused(tenant_delete_by_force(op, rig.tenant_id), "in_use");
    suspended.state = TENANT_SUSPENDED;
    assert_int_equal(RUN(tenant_change(op, &active, &suspended, false)), 0);
    assert_int_equal(RUN(tenant_delete_by_force(op, rig.tenant_id)), 0);
    assert_int_equal(rig_tenant().state, TENANT_DELETING);
    assert_refused(token_authenticate(op, secret), "unauthenticated");
}

TEST(a_host_and_its_permission_stay_while_it_has_attachments)
{
    struct host host = host_new();
    char id[ID_SIZE], same_id[ID_SIZE];

    TEXT_SET(host.name, "one");
    assert_int_equal(RUN(host_create(op, &host, id)), 1);
    assert_int_equal(RUN(host_create(op, &host, same_id)), 0);
    assert_string_equal(same_id, id);
    host.cpus = 8;
    assert_refused(host_create(op, &host, same_id), "name_taken");
    assert_int_equal(RUN(host_allow_tenant(op, id, rig.tenant_id, NULL)), 0);
    rig_attach(rig_add_volume("disk", NULL).id, "one", PROTOCOL_NVME_RDMA);
    assert_refused(host_disallow_tenant(op, id, rig.tenant_id), "in_use");
    assert_refused(host_delete(op, id), "in_use");
}

TEST(a_policy_goes_only_to_the_nodes_that_use_it_and_stays_while_it_is_used)
{
    struct volume_order order = rig_order("disk", NULL);
    struct policy old = {.name = "gold"};
    char id[ID_SIZE];

    assert_int_equal(RUN(policy_create(op, &old)), 1);
    TEXT_SET(order.volume.qos.policy_name, "gold");
    assert_int_equal(RUN(volume_create(op, &order, id)), 1);
    struct policy new = old;
    new.qos.meters[QOS_ALL_LANES][QOS_OPERATIONS].limit = 700;
    assert_int_equal(RUN(policy_change(op, &old, &new)), 0);

    json_auto_t *expected = json_pack("{s{si}}", "iops", "limit", 700);
    assert_true(json_equal(json_object_get(rig_message(NODE_A, old.id), "qos"), expected));
    assert_null(rig_message(NODE_B, old.id));
    assert_refused(policy_delete(op, "gold"), "in_use");
}

TEST(a_pool_that_works_cannot_be_given_up)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    struct pool_losses losses;

    assert_refused(pool_give_up(op, NODE_A, "default", true, &losses), "in_use");
    assert_refused(pool_give_up(op, NODE_A, "other", true, &losses), "not_found");
    assert_int_equal(rig_volume(volume.id).state, VOLUME_AVAILABLE);
}

TEST(a_node_with_volumes_is_retired_only_when_silent_and_by_force_and_for_good)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    struct storage_node node;

    assert_refused(node_retire(op, NODE_A, true), "in_use");
    assert_int_equal(RUN(report_record_silence(op->db, NODE_A)), 1);
    assert_refused(node_retire(op, NODE_A, false), "in_use");
    assert_int_equal(RUN(node_retire(op, NODE_A, true)), 0);
    assert_int_equal(rig_volume(volume.id).state, VOLUME_LOST);

    assert_int_equal(RUN(nodes_load(op->db, NODE_A, &node)), 0);
    assert_refused(node_change(op, &node, &node, false), "node_retired");
    assert_refused(node_join(op, &node), "node_retired");
}

TEST(a_join_with_another_key_does_not_take_a_nodes_place)
{
    struct storage_node impostor = node_new(NODE_A);

    TEXT_SET(impostor.name, "other");
    TEXT_SET(impostor.address, "192.0.2.9:7421");
    TEXT_SET(impostor.pin, "another key");
    assert_refused(node_join(op, &impostor), "name_taken");
}

/* Returns what audit_trim_all() does if the series of the tenant's changes has that size. */
static int trim_series_of(uint64_t bytes, struct party *trimmer)
{
    assert_int_equal(RUN(sql_run(op->db, "UPDATE audit_series SET bytes = $1", SQL_INT(bytes))), 0);
    party_work_for(trimmer);
    int r = audit_trim_all(&rig.service);
    party_work_for(NULL);
    return r;
}

TEST(trimming_takes_the_write_lock_only_for_a_series_that_loses_events)
{
    uint64_t share = catalog_share_bytes(&rig.service);
    struct party trimmer;

    party_init(&trimmer, false);
    for (int i = 0; i < 2; i++)
        assert_int_equal(RUN(audit_record_own(op->db, "purge", rig.tenant_id, NULL)), 0);
    assert_int_equal(trim_series_of(share, &trimmer), 0);
    assert_int_equal(trim_series_of(10 * share, &trimmer), 0); /* as after an upgrade */
    assert_int_equal(trimmer.writing.spent_ns, 0);
    assert_int_equal(trim_series_of(share + 1, &trimmer), 1);
    assert_true(trimmer.writing.spent_ns > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_token_works_until_its_owner_revokes_it_or_it_expires),
        WITH_RIG(a_forced_delete_needs_a_suspended_tenant_and_revokes_its_tokens),
        WITH_RIG(a_host_and_its_permission_stay_while_it_has_attachments),
        WITH_RIG(a_policy_goes_only_to_the_nodes_that_use_it_and_stays_while_it_is_used),
        WITH_RIG(a_pool_that_works_cannot_be_given_up),
        WITH_RIG(a_node_with_volumes_is_retired_only_when_silent_and_by_force_and_for_good),
        WITH_RIG(a_join_with_another_key_does_not_take_a_nodes_place),
        WITH_RIG(trimming_takes_the_write_lock_only_for_a_series_that_loses_events),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
