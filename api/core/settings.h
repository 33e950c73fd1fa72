/* What tenants and volumes have in common about QoS, and getting settings to the node. */
#pragma once

#include "api/http/request.h"
#include "quota/qos_json.h"

/* Columns for the functions below, from a table whose size for rates per GiB is `size`. */
#define SETTINGS_COLUMNS(table, size)                                                              \
    " " table ".qos, " table ".policy_id, (SELECT p.qos FROM qos_policies p WHERE p.id = " table   \
    ".policy_id), " size ", (SELECT p.name AS policy_name FROM qos_policies p WHERE p.id = " table \
    ".policy_id) "
#define VOLUME_SETTINGS SETTINGS_COLUMNS("v", "v.size_bytes")
#define TENANT_SETTINGS SETTINGS_COLUMNS("t", "t.quota_capacity_bytes")

/* As the index of such volumes spells it. */
#define VOLUME_HAS_SETTINGS "(v.qos <> '{}' OR v.policy_id IS NOT NULL)"

/* It starts zeroed. */
struct settings {
    struct qos own;
    char policy_id[ID_SIZE];
};

bool settings_are_empty(const struct settings *settings);
bool settings_are_equal(const struct settings *a, const struct settings *b);

static inline struct sql_value sql_policy(const struct settings *settings)
{
    return SQL_TEXT(*settings->policy_id ? settings->policy_id : NULL);
}

/* Applies the fields `qos` and `qos_policy` as a merge patch. */
int settings_read(struct request *request, struct json_fields *fields, struct settings *settings);

int settings_from_row(struct sql_row *row, int column, struct settings *settings);

/* Gives what is in force, and returns 1 if it depends on the size. */
int settings_resolve(struct sql_row *row, int column, struct qos *qos);

/* Takes over the object, and returns it with `qos`, `qos_policy` and `effective_qos`, or NULL. */
json_t *settings_render(json_t *object, struct sql_row *row, int column);

/* Records that its holders must be told of a tenant or a policy. Outside a cluster, the node is
 * always one, and has to be there. */
int settings_record_change(struct request *request, const char *id);

/* Commits, has the nodes confirm the object, and begins a new transaction. After a failure the
 * reconciler goes on. */
int settings_push(struct request *request, const char *id);

/* Adds a warning to the reply if a holder of this tenant or policy could not be told. */
int settings_warn_of_absence(struct request *request, const char *id);

/* Adds a warning to the reply if this volume, or one with this policy, has a limit and is on a
 * shared session. */
int settings_warn_of_sharing(struct request *request, const char *id);
