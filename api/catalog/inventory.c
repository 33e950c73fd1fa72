#include "api/catalog/inventory.h"

#include "common/json/fields.h"

int inventory_add_object(struct sql_db *db, const char *id, uint64_t generation,
                         const char *message)
{
    json_auto_t *fields = json_loads(message, 0, NULL);
    const json_t *about = json_object_get(fields, "about");

    return sql_run(db,
                   "INSERT INTO node_objects (id, kind, generation, message, scope, name)"
                   " VALUES ($1, substr($1, 1, 3), $2, $3, coalesce($4, ''), $5)",
                   SQL_TEXT(id), SQL_INT(generation), SQL_ANY(message),
                   SQL_TEXT(json_optional_text(about, "tenant_id")),
                   SQL_TEXT(json_optional_text(about, "name")));
}

int inventory_add_file(struct sql_db *db, const char *id, const char *pool, uint64_t size_bytes,
                       bool has_unpublished, bool is_damaged)
{
    return sql_run(db, "INSERT INTO node_files VALUES ($1, $2, $3, $4, $5)", SQL_TEXT(id),
                   SQL_TEXT(pool), SQL_INT_IF(size_bytes != COUNT_UNSET, size_bytes),
                   SQL_BOOL(has_unpublished), SQL_BOOL(is_damaged));
}

int inventory_clear(struct sql_db *db)
{
    return sql_run_each(db, LIST("DELETE FROM node_objects", "DELETE FROM node_files"));
}

int inventory_find_missing_data(struct sql_db *db, const char *node_id,
                                struct missing_data *missing)
{
    return sql_select(
        db, SQL_TARGETS(INTO(missing->count), INTO(missing->pool), INTO(missing->example_id)),
        "SELECT count(*), pool, min(id) FROM volumes WHERE node_id = $1"
        " AND state NOT IN ('creating', 'deleting', 'lost') AND NOT " FILE_IS_UNKNOWN
        " AND " FILE_SIZE_OF("volumes") " IS NULL GROUP BY pool ORDER BY count(*) DESC LIMIT 1",
        SQL_TEXT(node_id));
}

#define COUNTED "(SELECT id FROM volumes UNION ALL SELECT id FROM attachments) AS counted"

int inventory_count(struct sql_db *db, uint64_t *in_catalog, uint64_t *only_on_node)
{
    return sql_select(db, SQL_TARGETS(INTO(*in_catalog), INTO(*only_on_node)),
                      "SELECT (SELECT count(*) FROM " COUNTED "), count(*) FROM node_objects"
                      " WHERE kind IN ('vol', 'snp', 'att')"
                      " AND id NOT IN (SELECT id FROM " COUNTED ")");
}

int inventory_drop_superseded(struct sql_db *db, const struct adoption *adoption)
{
    static const char *const steps[] = {
        /* Settings that the catalog has decided, and the node has never heard of, stay. */
        ("DELETE FROM node_objects WHERE kind IN ('ten', 'qos', 'pol')"
         " AND generation < (SELECT generation FROM changes"
         "  WHERE object_id = node_objects.id AND node_id = $1)"
         " AND (SELECT restores FROM catalog) = $2 - 1"),
        /* A node that had fallen behind does not overrule a node that was adopted before it. */
        ("DELETE FROM node_objects WHERE generation < (SELECT max(generation) FROM subscriptions"
         " WHERE object_id = node_objects.id AND node_id <> $1)"),
        NULL,
    };

    return adoption_run(db, adoption, steps);
}

/* Of the objects that stay and have the same name, the newest keeps it. */
int inventory_drop_released(struct sql_db *db, const struct adoption *adoption)
{
    // clang-format off
    static const char *const steps[] = {
        ("DELETE FROM node_objects WHERE coalesce(" MESSAGE("session") ", id) IN"
         " (SELECT object_id FROM changes WHERE node_id = $1)"),
        ("UPDATE node_objects SET name = " UNIQUE_NAME " WHERE kind <> 'att' AND EXISTS ("
         " SELECT 1 FROM node_objects o WHERE o.kind = node_objects.kind"
         " AND o.scope = node_objects.scope AND o.name = node_objects.name"
         " AND o.generation > node_objects.generation)"),
        NULL,
    };
    // clang-format on

    return adoption_run(db, adoption, steps);
}
