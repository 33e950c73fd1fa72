/* Named QoS policies, and the QoS settings of a tenant or a volume. */
#pragma once

#include "model/field.h"
#include "quota/qos.h"

struct policy {
    char id[ID_SIZE], name[NAME_SIZE];
    struct qos qos;
    int64_t created_at;
};

extern const struct record_type policy_type;

struct qos_settings {
    struct qos own;
    char policy_id[ID_SIZE];

    char policy_name[NAME_SIZE];
    struct qos of_policy;
};

/* The rows of a field table for a member `qos`. */
// clang-format off
#define QOS_SETTINGS_FIELDS(how_sent)                                                              \
    {FIELD_AS("qos", qos.own, QOS, SHOWN | SETTABLE | (how_sent))},                                \
    {FIELD_AS("policy_id", qos.policy_id, TEXT, NULLABLE | SENT), .sent_as = "policy"},            \
    {FIELD_AS("qos_policy", qos.policy_name, TEXT, DERIVED | NULLABLE | SHOWN | SETTABLE)},        \
    {FIELD_AS("policy_qos", qos.of_policy, QOS, DERIVED)}
// clang-format on

bool qos_settings_are_empty(const struct qos_settings *settings);
bool qos_settings_are_equal(const struct qos_settings *a, const struct qos_settings *b);
