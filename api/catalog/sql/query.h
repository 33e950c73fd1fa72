/* Small helpers for statements and for lists of IDs. */
#pragma once

#include <errno.h>
#include <jansson.h>

#include "common/id.h"
#include "common/sql/sql.h"

/* SQL for whether an ID has a prefix such as "ten". It is a range, so that an index can serve it:
 * '`' is the character after '_'. */
#define ID_STARTS_WITH(id, prefix) "(" id " > '" prefix "_' AND " id " < '" prefix "`')"

/* SQL for whether a column has one of the choices that choice_set() has listed in a parameter. */
#define IS_AMONG(column, parameter) "(" parameter " LIKE '% ' || " column " || ' %')"

struct choice_set {
    char text[256];
};

/* `bits` has a bit for each choice that is in the set. */
struct choice_set choice_set(const char *const *choices, unsigned bits);

/* As sql_get(), for a statement whose only column is an ID. */
#define catalog_get_id(db, id, sql, ...)                                                           \
    sql_select(db, SQL_TARGETS(INTO_TEXT(id, ID_SIZE)), sql, __VA_ARGS__)

/* Gives a new array with the first column of all rows. The caller releases it even on failure. */
#define catalog_get_ids(db, ids, sql, ...)                                                         \
    catalog_get_ids_values(db, ids, sql, SQL_VALUES(__VA_ARGS__))
int catalog_get_ids_values(struct sql_db *db, json_t **ids, const char *sql,
                           const struct sql_value *values);

/* Declares `id`, and goes through such an array. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_id(id, ids)                                                                       \
    for (size_t id##_index = 0, id##_once; (id##_once = id##_index < json_array_size(ids));        \
         id##_index++)                                                                             \
        for (const char *id = json_string_value(json_array_get(ids, id##_index)); id##_once;       \
             id##_once = 0)
// NOLINTEND(bugprone-macro-parentheses)

/* Calls `apply` for each ID of such an array, and stops at a failure. */
int ids_apply(struct sql_db *db, const json_t *ids,
              int (*apply)(struct sql_db *db, const char *id));

/* Returns 1 if the statement has a row, and 0 if it has none. */
#define catalog_has_row(db, sql, ...) catalog_has_row_values(db, sql, SQL_VALUES(__VA_ARGS__))
int catalog_has_row_values(struct sql_db *db, const char *sql, const struct sql_value *values);

/* Evaluates `work`, and takes back what it has changed if it fails or `keeps` is false. */
#define catalog_try(db, keeps, work) (catalog_begin_try(db) ?: catalog_end_try(db, keeps, work))
int catalog_begin_try(struct sql_db *db);
int catalog_end_try(struct sql_db *db, bool keeps, int result);

/* For something that the catalog itself refers to. */
static inline int must_exist(int result)
{
    return result == -ENOENT ? -EUCLEAN : result;
}

/* For something that need not exist. */
static inline int ignore_missing(int result)
{
    return result == -ENOENT ? 0 : result;
}
