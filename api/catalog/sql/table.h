/* Loads and stores records, with SQL that is made from their field tables. */
#pragma once

#include "api/catalog/sql/query.h"
#include "model/field.h"

/* The SQL expression for a field. A list of them ends with a NULL name. */
struct field_sql {
    const char *name, *sql;
};

/* One way to read a table. It fills in the stored fields and the derived ones that it lists, and
 * leaves the others zero. */
struct table {
    const char *name, *alias;
    const struct record_type *type;
    const char *joins;               /* or NULL */
    const struct field_sql *derived; /* or NULL */
    const char *const *only;         /* the stored fields to read; NULL for all */
};

/* The result of a query. Declare it as `AUTO(records_done) struct records records = {0}`. */
struct records {
    struct sql_row *row;
    const struct record_type *type;
    const struct field *fields[RECORD_FIELDS_MAX];
    size_t field_count;
};

/* `clauses` follow the FROM of the statement: "WHERE v.id = $1". */
#define table_select(db, table, records, clauses, ...)                                             \
    table_select_values(db, table, records, clauses, SQL_VALUES(__VA_ARGS__))
int table_select_values(struct sql_db *db, const struct table *table, struct records *records,
                        const char *clauses, const struct sql_value *values);

/* Returns 1 with the next record, 0 after the last, or a negative errno. */
int records_next(struct records *records, void *record);
void records_done(struct records *records);

/* Loads the first record that the clauses select. */
#define table_load(db, table, record, clauses, ...)                                                \
    table_load_values(db, table, record, clauses, SQL_VALUES(__VA_ARGS__))
int table_load_values(struct sql_db *db, const struct table *table, void *record,
                      const char *clauses, const struct sql_value *values);

/* A list that is read page by page, in the order of `key`. In the condition, $3 is the page's
 * `scope` and $4 its `bound`. */
struct paged_list {
    const struct table *table;
    const char *key, *condition;
};

/* How far a reader has come through a list. */
struct page {
    uint64_t size;
    char key[256]; /* of the last item so far */
};

struct page_query {
    const char *after; /* a key, or an empty text */
    uint64_t limit;
    const char *scope, *bound;
};

int table_select_page(struct sql_db *db, const struct paged_list *list,
                      const struct page_query *query, struct records *records);

/* The key of the record that records_next() has just given from a page. */
const char *records_key(const struct records *records);

int table_insert(struct sql_db *db, const struct table *table, const void *record);

/* Writes only the fields in which the two differ, so `old` may lack later changes to the others.
 * The first field is the key. A change of state that the kind does not allow is -EUCLEAN. */
int table_update(struct sql_db *db, const struct table *table, const void *old, const void *new);

/* The states of the table's kind from which it may go to `state`, for IS_AMONG(). */
struct choice_set table_states_before(const struct table *table, unsigned state);

/* Gives the object that state, if its present one may lead there. Returns 1 if it has changed. */
int table_set_state(struct sql_db *db, const struct table *table, const char *id, unsigned state);

/* The expression that the list has for a field, or NULL. */
const char *field_sql_find(const struct field_sql *list, const char *name);

/* The text of a statement, as it is being built. It starts zeroed. */
struct statement {
    char text[8192];
    size_t length;
};

void statement_add(struct statement *statement, const char *format, ...) PRINTF_LIKE(2);
