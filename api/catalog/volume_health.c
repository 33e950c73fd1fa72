#include "api/catalog/volume_health.h"

#include "common/json/fields.h"
#include "common/text.h"
#include "model/field.h"

/* A restored node has forgotten which volumes had failed, until their messages have told it. */
int volume_health_record(struct sql_db *db, const char *node_id, json_t *unhealthy)
{
    int r = sql_run(db,
                    "DELETE FROM volume_health WHERE node_id = $1 AND NOT (health = 'failed' AND"
                    " ((SELECT unadopted FROM nodes WHERE id = $1)"
                    "  OR id IN (SELECT object_id FROM changes WHERE node_id = $1)))",
                    SQL_TEXT(node_id));
    const json_t *health;
    const char *id;

    json_object_foreach (unhealthy, id, health) {
        if (r == 0)
            r = sql_run(db,
                        "INSERT INTO volume_health (id, node_id, health) VALUES ($1, $2, $3)"
                        " ON CONFLICT (id, node_id) DO UPDATE SET health = $3",
                        SQL_TEXT(id), SQL_TEXT(node_id),
                        SQL_TEXT(json_string_value(health) ?: "unknown"));
    }
    return r;
}

int volume_health_is_recorded(struct sql_db *db, const char *node_id, const json_t *unhealthy)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char id[ID_SIZE], health[WORD_SIZE];
    size_t count = 0;
    int r = sql_query(db, &row, "SELECT id, health FROM volume_health WHERE node_id = $1",
                      SQL_TEXT(node_id));

    for (; r >= 0 && (r = sql_next(row)) > 0; count++) {
        sql_read(row, SQL_TARGETS(INTO(id), INTO(health)));
        if (!text_equals(json_optional_text(unhealthy, id) ?: "", health))
            return 0;
    }
    return r ?: count == json_object_size(unhealthy);
}

int volume_health_forget(struct sql_db *db, const char *volume_id)
{
    return sql_run(db, "DELETE FROM volume_health WHERE id = $1", SQL_TEXT(volume_id));
}

int volume_health_forget_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "DELETE FROM volume_health WHERE node_id = $1", SQL_TEXT(node_id));
}
