/* The field tables. These tests go through every field, so a new one is covered as it is added. */
#include "api/catalog/outbox.h"
#include "api/catalog/volumes.h"
#include "api/ops/policies.h"
#include "api/ops/pools.h"
#include "api/ops/tenants.h"
#include "api/recovery/adopt.h"
#include "model/host.h"
#include "model/record_json.h"
#include "model/session.h"
#include "model/tenant_defaults.h"
#include "tests/unit/rig.h"
#include "tests/unit/unit.h"

/* The kinds that an adoption brings back, in an order in which they can be sent. */
static const struct table adopted[] = {
    {"qos_policies", "t", .type = &policy_type},
    {"tenants", "t", .type = &tenant_type},
    {"pool_capacities", "t", .type = &pool_settings_type},
    {"volumes", "t", .type = &volume_type},
    {"sessions", "t", .type = &session_type},
    {"attachments", "t", .type = &attachment_type},
};

static const struct table others[] = {
    {"moves", "t", .type = &move_type},   {"hosts", "t", .type = &host_type},
    {"tokens", "t", .type = &token_type}, {"nodes", "t", .type = &node_type},
    {"pools", "t", .type = &pool_type},   {"tenant_defaults", "t", .type = &tenant_defaults_type},
};

union record {
    struct policy policy;
    struct tenant tenant;
    struct pool_settings pool_settings;
    struct volume volume;
    struct session session;
    struct attachment attachment;
};

static void assert_has_a_field_for_each_column(const struct table *table)
{
    json_auto_t *columns = NULL;
    size_t stored = 0;

    assert_int_equal(RUN(catalog_get_ids(op->db, &columns, "SELECT name FROM pragma_table_info($1)",
                                         SQL_TEXT(table->name))),
                     0);
    for_each_field (field, table->type) {
        bool has_column = false;

        for_each_id (column, columns)
            has_column |= text_equals(column, field->name);
        if (field_is_stored(field) && !has_column)
            fail_msg("the table %s lacks the column %s", table->name, field->name);
        stored += field_is_stored(field);
    }
    if (stored != json_array_size(columns))
        fail_msg("the table %s has a column that is no field", table->name);
}

TEST(the_stored_fields_are_the_columns)
{
    for (size_t i = 0; i < ARRAY_COUNT(adopted); i++)
        assert_has_a_field_for_each_column(&adopted[i]);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        assert_has_a_field_for_each_column(&others[i]);
}

static void add_one_of_each_kind(void)
{
    struct volume_order order = rig_order("disk", NULL);
    const struct tenant old = rig_tenant();
    struct policy policy = {.name = "gold"};
    struct tenant tenant = old;
    struct node_pool pool;
    char id[ID_SIZE];

    assert_int_equal(RUN(policy_create(op, &policy)), 1);
    TEXT_SET(tenant.qos.policy_name, "gold");
    TEXT_SET(tenant.labels, "{\"of\":\"tenant\"}");
    assert_int_equal(RUN(tenant_change(op, &old, &tenant, true)), 0);
    assert_int_equal(
        RUN(pools_load(op->db, NODE_A, "default", &pool)
                ?: pool_change(op, &pool, &(struct qos_capacity){{{9, 9}, {9, 9}}}, 0)),
        0);
    TEXT_SET(order.volume.qos.policy_name, "gold");
    TEXT_SET(order.volume.labels, "{\"of\":\"volume\"}");
    assert_int_equal(RUN(volume_create(op, &order, id)), 1);
    rig_attach(id, "one", PROTOCOL_NVME_RDMA);
}

/* Gives the field a value that is neither its default nor that of another field. */
static void fill(const struct field *field, void *record)
{
    void *member = field_member(field, record);

    if (field->type == FIELD_COUNT || field->type == FIELD_OPTIONAL_COUNT ||
        field->type == FIELD_TIME)
        *(uint64_t *)member = TIB + field->offset;
    else if (field->type == FIELD_FLAG)
        *(bool *)member = true;
    else if (field->type == FIELD_CHOICE)
        *(unsigned *)member = 1;
    else if (field->type == FIELD_QOS)
        ((struct qos *)member)->meters[QOS_ALL_LANES][QOS_OPERATIONS].limit = 1000 + field->offset;
    else if (field->type == FIELD_JSON)
        snprintf(member, field->size, "{\"%s\":1}", field->name);
    else
        text_set(member, field->size, field->name);
}

static bool is_unset(const struct field *field, const void *record)
{
    return field_is_zero(field, record) || field_is_null(field, record) ||
           (field->type == FIELD_COUNT &&
            *(uint64_t *)field_member(field, record) == QUOTA_UNLIMITED);
}

static void load(const struct table *table, union record *record)
{
    assert_int_equal(RUN(table_load(op->db, table, record, "")), 0);
}

static void fill_and_send(const struct table *table, union record *filled)
{
    union record old;

    load(table, &old);
    *filled = old;
    for_each_field (field, table->type) {
        if (field_is_stored(field) && !(field->traits & (IMPLIED | TRANSIENT)) &&
            is_unset(field, &old))
            fill(field, filled);
    }
    assert_int_equal(
        RUN(table_update(op->db, table, &old, filled)
                ?: outbox_add(op->db, NODE_A, field_member(table->type->fields, &old))),
        0);
    rig_push_all();
}

/* An IMPLIED field is not filled in, so it counts only where the operations have set it. */
static void assert_kept(const struct table *table, const union record *before,
                        unsigned dropped_traits)
{
    union record after;

    load(table, &after);
    for_each_field (field, table->type) {
        if (field->traits & dropped_traits || (field->traits & IMPLIED && is_unset(field, before)))
            continue;
        if (field_is_stored(field) && !field_equals(field, before, &after))
            fail_msg("%s.%s has changed", table->name, field->name);
    }
}

static void make_filled_records(union record records[ARRAY_COUNT(adopted)])
{
    add_one_of_each_kind();
    for (size_t i = 0; i < ARRAY_COUNT(adopted); i++)
        fill_and_send(&adopted[i], &records[i]);
}

TEST(every_stored_field_survives_a_backup_and_a_restore)
{
    union record records[ARRAY_COUNT(adopted)];

    make_filled_records(records);
    rig_back_up();
    rig_restore();
    for (size_t i = 0; i < ARRAY_COUNT(adopted); i++)
        assert_kept(&adopted[i], &records[i], 0);
}

TEST(every_stored_field_but_the_transient_ones_survives_an_adoption)
{
    union record records[ARRAY_COUNT(adopted)];
    struct adoption_report report;

    rig_back_up();
    make_filled_records(records);
    rig_restore();
    assert_int_equal(RUN(adopt_nodes(op, (struct adoption_options){0}, &report)), 0);
    assert_int_equal(report.added, 2);
    for (size_t i = 0; i < ARRAY_COUNT(adopted); i++)
        assert_kept(&adopted[i], &records[i], TRANSIENT);
}

TEST(an_adoption_does_not_bring_back_the_failure_of_a_move)
{
    const struct volume old = rig_add_volume("disk", NULL);
    struct adoption_report report;
    struct volume new = old;

    rig_back_up();
    TEXT_SET(new.last_failure, MOVE_FAILED);
    assert_int_equal(RUN(volumes_update(op->db, &old, &new) ?: outbox_add(op->db, NODE_A, old.id)),
                     0);
    rig_push_all();
    rig_restore();
    assert_int_equal(RUN(adopt_nodes(op, (struct adoption_options){0}, &report)), 0);
    assert_string_equal(rig_volume(old.id).last_failure, "");
}

static void assert_message(const struct record_type *type, const void *record, unsigned protocol,
                           const char *expected_text)
{
    json_auto_t *message = json_object(), *expected = json_loads(expected_text, 0, NULL);

    assert_int_equal(record_add_to_message(type, record, protocol, message), 0);
    /* Later fields may be added under `about`. */
    json_object_update_missing(json_object_get(expected, "about"),
                               json_object_get(message, "about"));
    if (!json_equal(message, expected))
        fail_msg("the message is %s", json_dumps(message, JSON_COMPACT));
}

TEST(a_node_of_the_first_protocol_gets_the_messages_that_it_knows)
{
    struct volume volume = {.pool = "p",
                            .size_bytes = 8192,
                            .bytes_before_growth = 4096,
                            .has_failed = true,
                            .labels = "{}",
                            .created_at = 7};
    const struct session session = {.tenant_id = "t", .protocol = PROTOCOL_NBD, .dedicated = true};

    assert_message(&volume_type, &volume, 1,
                   "{\"pool\": \"p\", \"size_bytes\": 8192, \"thick\": false, \"revision\": 0,"
                   " \"about\": {\"labels\": \"{}\", \"created_at\": 7}}");
    assert_message(&session_type, &session, 1,
                   "{\"tenant\": \"t\","
                   " \"about\": {\"shared_pool\": \"\", \"protocol\": \"nbd\", \"dedicated\": 1}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(the_stored_fields_are_the_columns),
        WITH_RIG(every_stored_field_survives_a_backup_and_a_restore),
        WITH_RIG(every_stored_field_but_the_transient_ones_survives_an_adoption),
        WITH_RIG(an_adoption_does_not_bring_back_the_failure_of_a_move),
        cmocka_unit_test(a_node_of_the_first_protocol_gets_the_messages_that_it_knows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
