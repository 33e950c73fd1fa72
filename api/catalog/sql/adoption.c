#include "api/catalog/sql/adoption.h"

#include <assert.h>
#include <stdio.h>

#include "model/record_json.h"

int adoption_run(struct sql_db *db, const struct adoption *adoption, const char *const *statements)
{
    return sql_run_each(db, statements, SQL_TEXT(adoption->node_id), SQL_INT(adoption->restores),
                        SQL_INT(adoption->generation), SQL_INT(adoption->run_us));
}

/* A message that was sent before a field existed lacks it. */
static void add_default(struct statement *sql, const struct field *field)
{
    if (field->traits & NULLABLE || field->type == FIELD_OPTIONAL_COUNT)
        statement_add(sql, "NULL");
    else if (field->type == FIELD_CHOICE)
        statement_add(sql, "'%s'", field->choices[0]);
    else if (field->type == FIELD_TEXT || field->type == FIELD_NAME)
        statement_add(sql, "''");
    else if (field->type == FIELD_QOS || field_is_text(field))
        statement_add(sql, "'{}'");
    else
        statement_add(sql, field->type == FIELD_FLAG ? "FALSE" : "0");
}

static void add_from_message(struct statement *sql, const struct field *field)
{
    struct message_place place;
    char parent[2 * WORD_SIZE] = "message";
    bool is_sent = field_find_in_message(field, &place);

    assert(is_sent);
    if (*place.parent)
        snprintf(parent, sizeof(parent), "message -> '%s'", place.parent);
    if (field->type == FIELD_FLAG)
        statement_add(sql, "coalesce(CAST(%s -> '%s' AS TEXT) IN ('true', '1'), ", parent,
                      place.key);
    else if (field_is_text(field) || field->type == FIELD_CHOICE || field->type == FIELD_QOS)
        statement_add(sql, "coalesce(%s ->> '%s', ", parent, place.key);
    else
        statement_add(sql, "coalesce(CAST(%s ->> '%s' AS BIGINT), ", parent, place.key);
    add_default(sql, field);
    statement_add(sql, ")");
}

int adoption_insert(struct sql_db *db, const struct adoption *adoption,
                    const struct adopted_rows *rows)
{
    const struct record_type *type = rows->table->type;
    struct statement columns = {0}, values = {0}, updates = {0}, sql = {0};

    for_each_field (field, type) {
        const char *value = field_sql_find(rows->values, field->name);

        if (field == type->fields || !field_is_stored(field) ||
            (field->traits & TRANSIENT && !value))
            continue;
        statement_add(&columns, ", %s", field->name);
        statement_add(&updates, ", %s = excluded.%s", field->name, field->name);
        statement_add(&values, ", %s", value ?: "");
        if (!value)
            add_from_message(&values, field);
    }
    statement_add(&sql, "INSERT INTO %s (id%s) SELECT o.id%s FROM node_objects o %s",
                  rows->table->name, columns.text, values.text, rows->clauses);
    if (rows->replaces)
        statement_add(&sql, " ON CONFLICT (id) DO UPDATE SET %s", updates.text + 1);
    return adoption_run(db, adoption, LIST(sql.text));
}
