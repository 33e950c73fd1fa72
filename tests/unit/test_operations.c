/* The API's operations on volumes and attachments, without HTTP. */
#include "api/catalog/attachments.h"
#include "api/catalog/header.h"
#include "api/catalog/moves.h"
#include "api/catalog/outbox.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "api/core/failover.h"
#include "api/core/failover_target.h"
#include "api/core/loss.h"
#include "api/core/move_steps.h"
#include "api/ops/attach.h"
#include "api/ops/detach.h"
#include "api/ops/moves.h"
#include "api/ops/tenants.h"
#include "api/ops/volume_change.h"
#include "api/ops/volume_delete.h"
#include "tests/unit/rig.h"
#include "tests/unit/unit.h"

static uint64_t used(enum quota_key key)
{
    return rig_tenant().used.of[key];
}

static json_int_t number_in(const json_t *message, const char *name)
{
    return json_integer_value(json_object_get(message, name));
}

TEST(a_create_is_charged_once_however_often_it_is_repeated)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    struct volume_order same = rig_order("disk", NULL), other = same;
    char id[ID_SIZE];

    assert_int_equal(volume.state, VOLUME_AVAILABLE);
    assert_int_equal(number_in(rig_message(NODE_A, volume.id), "size_bytes"), MIB);
    assert_int_equal(RUN(volume_create(op, &same, id)), 0);
    assert_string_equal(id, volume.id);
    other.volume.thick = true;
    assert_refused(volume_create(op, &other, id), "name_taken");
    assert_string_equal(rig.problem.detail.text, "The volume 'disk' exists with another 'thick'.");
    assert_int_equal(used(QUOTA_CAPACITY_BYTES), MIB);
}

TEST(a_quota_refuses_a_create_and_a_growth)
{
    const struct volume old = rig_add_volume("disk", NULL);
    const struct tenant unlimited = rig_tenant();
    struct volume_order order = rig_order("second", NULL);
    struct tenant limited = unlimited;
    struct volume grown = old;
    char id[ID_SIZE];

    limited.quota.of[QUOTA_CAPACITY_BYTES] = 2 * MIB - 1;
    assert_int_equal(RUN(tenant_change(op, &unlimited, &limited, true)), 0);
    assert_refused(volume_create(op, &order, id), "quota_exceeded");
    grown.size_bytes = 2 * MIB;
    assert_refused(volume_change(op, &old, &grown), "quota_exceeded");
    assert_int_equal(used(QUOTA_CAPACITY_BYTES), MIB);
}

TEST(a_create_that_the_node_refuses_frees_its_name_and_its_charge)
{
    struct volume_order order = rig_order("disk", NULL);
    char id[ID_SIZE];

    rig.faulty_path = "/v1/volumes/";
    rig.fault = "no_space";
    assert_refused(volume_create(op, &order, id), "no_space");
    assert_int_equal(used(QUOTA_VOLUMES), 0);
    rig.faulty_path = NULL;
    assert_string_not_equal(rig_add_volume("disk", NULL).id, id);
}

TEST(a_refused_growth_takes_back_the_whole_patch)
{
    const struct volume old = rig_add_volume("disk", NULL);
    struct volume new = old;

    new.size_bytes = 3 * MIB;
    TEXT_SET(new.name, "bigger");
    TEXT_SET(new.labels, "{\"a\":\"b\"}");
    new.qos.own.meters[QOS_ALL_LANES][QOS_OPERATIONS].limit = 100;
    rig.faulty_path = "/v1/volumes/";
    rig.fault = "no_space";
    assert_refused(volume_change(op, &old, &new), "no_space");
    assert_int_equal(rig_volume(old.id).state, VOLUME_GROWING);

    rig.faulty_path = NULL;
    rig_push_all();
    new = rig_volume(old.id);
    assert_null(record_find_difference(&volume_type, SET_BY_PATCH, SHOWN, &old, &new));
    assert_int_equal(new.size_bytes, MIB);
    assert_int_equal(new.state, VOLUME_AVAILABLE);
    assert_string_equal(new.last_failure, "no_space");
    assert_int_equal(used(QUOTA_CAPACITY_BYTES), MIB);
}

TEST(a_growth_without_an_answer_goes_on)
{
    const struct volume old = rig_add_volume("disk", NULL);
    struct volume new = old;

    new.size_bytes = 3 * MIB;
    rig.faulty_path = "/v1/volumes/";
    assert_refused(volume_change(op, &old, &new), "node_unavailable");
    new = rig_volume(old.id);
    assert_int_equal(volume_confirmed_bytes(&new), MIB);
    rig.faulty_path = NULL;
    rig_push_all();
    new = rig_volume(old.id);
    assert_int_equal(volume_confirmed_bytes(&new), 3 * MIB);
    assert_int_equal(number_in(rig_message(NODE_A, old.id), "confirmed_bytes"), MIB);
}

TEST(a_writer_counts_until_its_fence_is_confirmed)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    const struct attachment first = rig_attach(volume.id, "one", PROTOCOL_NVME_RDMA);
    const struct attach_order second = {rig.tenant_id, volume.id, "two", .protocol = PROTOCOL_NBD,
                                        .mode = MODE_RW};
    struct attachment attachment;
    json_auto_t *access = NULL;

    rig.faulty_path = "/v1/attachments/";
    assert_refused(attachment_detach(op, rig.tenant_id, volume.id, first.id), "node_unavailable");
    assert_refused(volume_attach(op, &second, &attachment, &access), "writer_conflict");
    assert_refused(volume_delete(op, volume.id, true), "in_use");

    rig.faulty_path = NULL;
    assert_int_equal(RUN(attachment_detach(op, rig.tenant_id, volume.id, first.id)), 0);
    assert_null(rig_message(NODE_A, first.id));
    assert_null(rig_message(NODE_A, first.session_id));
    assert_int_equal(RUN(volume_attach(op, &second, &attachment, &access)), 1);
}

TEST(a_kept_volume_is_charged_and_only_its_tenant_restores_it)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    const struct tenant old = rig_tenant(), other = tenant_new();
    struct tenant keeping = old;

    keeping.keep_deleted_seconds = 60;
    assert_int_equal(RUN(tenant_change(op, &old, &keeping, false)), 0);
    assert_int_equal(RUN(volume_delete(op, volume.id, false)), 0);
    assert_int_equal(rig_volume(volume.id).state, VOLUME_DELETED);
    assert_int_equal(used(QUOTA_VOLUMES), 1);
    assert_refused(volume_restore(op, other.id, volume.id, NULL), "not_found");
    assert_refused(volume_purge(op, other.id, volume.id), "invalid_request");

    rig_add_volume("disk", NULL);
    assert_refused(volume_restore(op, rig.tenant_id, volume.id, NULL), "name_taken");
    assert_int_equal(RUN(volume_restore(op, rig.tenant_id, volume.id, "back")), 0);
    assert_string_equal(rig_volume(volume.id).name, "back");
}

TEST(a_rollback_takes_only_the_volumes_own_snapshot_and_no_attachment)
{
    const struct volume volume = rig_add_volume("disk", NULL), other = rig_add_volume("b", NULL);
    struct volume_order order = {volume_new(KIND_SNAPSHOT, rig.tenant_id),
                                 .source_kind = KIND_VOLUME, .source = volume.id};
    char snapshot_id[ID_SIZE];

    TEXT_SET(order.volume.name, "nightly");
    assert_int_equal(RUN(volume_create(op, &order, snapshot_id)), 1);
    assert_refused(volume_roll_back(op, other.id, snapshot_id), "invalid_request");
    assert_int_equal(RUN(volume_roll_back(op, volume.id, snapshot_id)), 0);
    assert_string_equal(json_optional_text(rig_message(NODE_A, volume.id), "source"), snapshot_id);
    assert_int_equal(rig_volume(volume.id).state, VOLUME_AVAILABLE);
    rig_attach(volume.id, "one", PROTOCOL_NBD);
    assert_refused(volume_roll_back(op, volume.id, snapshot_id), "in_use");
    assert_int_equal(rig_volume(volume.id).revision, 1);
}

TEST(a_deleted_volume_counts_as_gone_only_once_its_node_has_confirmed)
{
    const struct volume volume = rig_add_volume("disk", NULL);

    rig.faulty_path = "/v1/volumes/";
    assert_refused(volume_delete(op, volume.id, true), "node_unavailable");
    assert_non_null(rig_message(NODE_A, volume.id));
    assert_int_equal(used(QUOTA_VOLUMES), 1);
    rig.faulty_path = NULL;
    rig_push_all();
    assert_null(rig_message(NODE_A, volume.id));
    assert_int_equal(used(QUOTA_VOLUMES), 0);
    assert_int_equal(RUN(volume_delete_missing(op, rig.tenant_id, KIND_VOLUME, "disk", true)), 0);
}

TEST(the_old_data_of_a_move_goes_only_once_the_target_has_confirmed)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    struct change change;
    struct move move;

    assert_int_equal(
        RUN(volume_move(op, volume.id, (struct placement_constraints){.node_id = NODE_B})), 1);
    assert_int_equal(
        RUN(moves_load(op->db, volume.id, &move) ?: move_advance(op->db, &move, MIB / 2)), 0);
    assert_string_equal(rig_volume(volume.id).node_id, NODE_A);
    assert_int_equal(RUN(moves_load(op->db, volume.id, &move) ?: move_advance(op->db, &move, MIB)),
                     1);
    assert_refused(volume_cancel_move(op, volume.id), "operation_in_progress");
    assert_int_equal(RUN(outbox_find(op->db, NODE_A, volume.id, &change)), -ENOENT);

    rig_push_all();
    assert_string_equal(json_optional_text(rig_message(NODE_B, volume.id), "move"), move.id);
    assert_null(rig_message(NODE_A, volume.id));
    assert_int_equal(rig_volume(volume.id).state, VOLUME_AVAILABLE);
}

TEST(a_failover_keeps_the_attachment_and_raises_the_term)
{
    const struct volume volume = rig_add_volume("disk", "ceph");
    const struct attachment before = rig_attach(volume.id, "one", PROTOCOL_NVME_RDMA);
    struct failover_group group = {.node_id = NODE_A, .pool = "ceph"};
    struct failover_target target;
    struct attachment after;

    TEXT_SET(group.tenant_id, rig.tenant_id);
    assert_int_equal(RUN(failover_target_choose(op, &group, TARGET_FLAWLESS, &target)), 1);
    assert_int_equal(RUN(failover_group(op, &group, target.node_id)), 0);
    rig_push_all();
    assert_int_equal(RUN(attachments_load(op->db, before.id, &after)), 0);
    assert_string_equal(after.node_id, NODE_B);
    assert_string_not_equal(after.session_id, before.session_id);
    assert_true(number_in(rig_message(NODE_B, before.id), "term") > 0);
    assert_null(rig_message(NODE_A, before.session_id));
    assert_null(rig_message(NODE_A, volume.id));
}

TEST(a_lost_volume_is_free_and_can_only_be_deleted)
{
    const struct volume volume = rig_add_volume("disk", NULL);

    assert_int_equal(RUN(loss_declare(op->db, NODE_A, "default")), 0);
    assert_int_equal(used(QUOTA_CAPACITY_BYTES), 0);
    assert_refused(volume_move(op, volume.id, (struct placement_constraints){.node_id = NODE_B}),
                   "volume_lost");
    assert_refused(tenant_delete(op, rig.tenant_id), "in_use");
    assert_int_equal(RUN(volume_delete(op, volume.id, false)), 0);
    assert_int_equal(RUN(tenant_delete(op, rig.tenant_id)), 0);
}

TEST(a_change_of_state_that_the_table_lacks_is_not_stored)
{
    const struct volume volume = rig_add_volume("disk", NULL);
    const struct attachment attachment = rig_attach(volume.id, "one", PROTOCOL_NBD);
    struct volume again = volume;

    again.state = VOLUME_CREATING;
    assert_int_equal(RUN(volumes_update(op->db, &volume, &again)), -EUCLEAN);
    assert_int_equal(rig_volume(volume.id).state, VOLUME_AVAILABLE);
    assert_int_equal(RUN(attachments_set_state(op->db, attachment.id, ATTACHMENT_DETACHING)), 1);
    assert_int_equal(RUN(attachments_set_state(op->db, attachment.id, ATTACHMENT_ATTACHED)), 0);
}

TEST(a_read_neither_waits_for_a_write_nor_sees_it_nor_can_write)
{
    struct catalog *catalog = &rig.service.catalog;
    struct op *writing = rig_begin();
    char id[ID_SIZE];

    assert_int_equal(tenant_delete(writing, rig.tenant_id), 0);
    assert_int_equal(catalog_read(catalog, tenants_find(db, "acme", id)), 0);
    assert_int_equal(op_end(writing, 0), 0);
    assert_int_equal(catalog_read(catalog, tenants_find(db, "acme", id)), -ENOENT);
    assert_int_equal(catalog_read(catalog, header_next_generation(db)), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_create_is_charged_once_however_often_it_is_repeated),
        WITH_RIG(a_quota_refuses_a_create_and_a_growth),
        WITH_RIG(a_create_that_the_node_refuses_frees_its_name_and_its_charge),
        WITH_RIG(a_refused_growth_takes_back_the_whole_patch),
        WITH_RIG(a_growth_without_an_answer_goes_on),
        WITH_RIG(a_writer_counts_until_its_fence_is_confirmed),
        WITH_RIG(a_kept_volume_is_charged_and_only_its_tenant_restores_it),
        WITH_RIG(a_rollback_takes_only_the_volumes_own_snapshot_and_no_attachment),
        WITH_RIG(a_deleted_volume_counts_as_gone_only_once_its_node_has_confirmed),
        WITH_RIG(the_old_data_of_a_move_goes_only_once_the_target_has_confirmed),
        WITH_RIG(a_failover_keeps_the_attachment_and_raises_the_term),
        WITH_RIG(a_lost_volume_is_free_and_can_only_be_deleted),
        WITH_RIG(a_change_of_state_that_the_table_lacks_is_not_stored),
        WITH_RIG(a_read_neither_waits_for_a_write_nor_sees_it_nor_can_write),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
