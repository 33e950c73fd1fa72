#include "api/catalog/sql/table.h"

#include <assert.h>
#include <stdarg.h>

#include "common/log.h"
#include "common/text.h"
#include "quota/qos_json.h"

/* Only names and SQL from the source go in, so an overflow is a fault of the code. */
void statement_add(struct statement *statement, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    statement->length += vsnprintf(statement->text + statement->length,
                                   sizeof(statement->text) - statement->length, format, arguments);
    va_end(arguments);
    assert(statement->length < sizeof(statement->text));
}

const char *field_sql_find(const struct field_sql *list, const char *name)
{
    while (list && list->name && !text_equals(list->name, name))
        list++;
    return list ? list->sql : NULL;
}

static void add_select(struct statement *sql, const struct table *table, const char *last_column,
                       struct records *records)
{
    records->type = table->type;
    records->field_count = 0;
    for_each_field (field, table->type) {
        const char *lead = records->field_count ? "," : "SELECT",
                   *derived =
                       field->traits & DERIVED ? field_sql_find(table->derived, field->name) : NULL;

        if (derived)
            statement_add(sql, "%s %s", lead, derived);
        else if (field_is_stored(field) &&
                 (!table->only || choice_find(table->only, field->name) >= 0))
            statement_add(sql, "%s %s.%s", lead, table->alias, field->name);
        else
            continue;
        assert(records->field_count < RECORD_FIELDS_MAX);
        records->fields[records->field_count++] = field;
    }
    if (last_column)
        statement_add(sql, ", %s", last_column);
    statement_add(sql, " FROM %s %s %s ", table->name, table->alias, table->joins ?: "");
}

int table_select_values(struct sql_db *db, const struct table *table, struct records *records,
                        const char *clauses, const struct sql_value *values)
{
    struct statement sql = {0};

    add_select(&sql, table, NULL, records);
    statement_add(&sql, "%s", clauses);
    return sql_query_values(db, &records->row, sql.text, values);
}

int table_select_page(struct sql_db *db, const struct paged_list *list,
                      const struct page_query *query, struct records *records)
{
    struct statement sql = {0};

    add_select(&sql, list->table, list->key, records);
    statement_add(&sql, "WHERE %s AND %s > $1 ORDER BY %s LIMIT $2", list->condition, list->key,
                  list->key);
    return sql_query(db, &records->row, sql.text, SQL_TEXT(query->after), SQL_INT(query->limit),
                     SQL_TEXT(query->scope), SQL_TEXT(query->bound));
}

const char *records_key(const struct records *records)
{
    return sql_text(records->row, (int)records->field_count);
}

static int read_choice(const struct field *field, const char *name, unsigned *choice)
{
    int index = choice_find(field->choices, name);

    if (index < 0) {
        log_error("the catalog has the unknown %s '%.64s'", field->name, name);
        return -EUCLEAN;
    }
    *choice = index;
    return 0;
}

static int read_column(const struct field *field, struct sql_row *row, int column, void *member)
{
    if (sql_column_type(row, column) == SQL_TYPE_NULL) {
        if (field->type == FIELD_OPTIONAL_COUNT)
            *(uint64_t *)member = COUNT_UNSET;
    } else if (field_is_text(field)) {
        text_set(member, field->size, sql_text(row, column));
    } else if (field->type == FIELD_CHOICE) {
        return read_choice(field, sql_text(row, column), member);
    } else if (field->type == FIELD_QOS) {
        return qos_parse(sql_text(row, column), member);
    } else if (field->type == FIELD_FLAG) {
        *(bool *)member = sql_bool(row, column);
    } else if (field->type == FIELD_REAL) {
        *(double *)member = sql_real(row, column);
    } else {
        *(int64_t *)member = sql_int(row, column);
    }
    return 0;
}

int records_next(struct records *records, void *record)
{
    int r = sql_next(records->row);

    if (r > 0)
        memset(record, 0, records->type->record_bytes);
    for (size_t i = 0; r > 0 && i < records->field_count; i++) {
        const struct field *field = records->fields[i];

        r = read_column(field, records->row, (int)i, field_member(field, record)) ?: 1;
    }
    return r;
}

void records_done(struct records *records)
{
    sql_finish(&records->row);
}

int table_load_values(struct sql_db *db, const struct table *table, void *record,
                      const char *clauses, const struct sql_value *values)
{
    AUTO(records_done) struct records records = {0};
    int r =
        table_select_values(db, table, &records, clauses, values) ?: records_next(&records, record);

    return r == 0 ? -ENOENT : MIN(r, 0);
}

/* The parameters of an INSERT or an UPDATE. */
struct parameters {
    struct sql_value values[RECORD_FIELDS_MAX + 1];
    int count;
    char qos[QOS_TEXT_SIZE]; /* a record stores at most one */
};

static int add_parameter(struct parameters *parameters, const struct field *field,
                         const void *record)
{
    const void *member = field_member(field, record);
    struct sql_value *value = &parameters->values[parameters->count++];
    int r = 0;

    assert(parameters->count <= RECORD_FIELDS_MAX && field->type != FIELD_REAL);
    if (field_is_text(field)) {
        *value = SQL_TEXT(member);
    } else if (field->type == FIELD_CHOICE) {
        *value = SQL_TEXT(field->choices[*(const unsigned *)member]);
    } else if (field->type == FIELD_QOS) {
        assert(!*parameters->qos);
        r = qos_format(parameters->qos, qos_to_json(member));
        *value = SQL_TEXT(parameters->qos);
    } else if (field->type == FIELD_FLAG) {
        *value = SQL_BOOL(*(const bool *)member);
    } else {
        *value = SQL_INT(*(const int64_t *)member);
    }
    value->is_null = field_is_null(field, record);
    return r;
}

int table_insert(struct sql_db *db, const struct table *table, const void *record)
{
    struct parameters parameters = {0};
    struct statement sql = {0};
    int r = 0;

    statement_add(&sql, "INSERT INTO %s ", table->name);
    for_each_field (field, table->type) {
        if (r < 0 || !field_is_stored(field))
            continue;
        statement_add(&sql, "%s%s", parameters.count ? ", " : "(", field->name);
        r = add_parameter(&parameters, field, record);
    }
    for (int i = 0; i < parameters.count; i++)
        statement_add(&sql, "%s$%d", i ? ", " : ") VALUES (", i + 1);
    statement_add(&sql, ")");
    return r ?: sql_run_values(db, sql.text, parameters.values);
}

static int check_change(const struct table *table, const struct field *field, const void *old,
                        const void *new)
{
    if (!field->next_states)
        return 0;
    unsigned from = *(unsigned *)field_member(field, old),
             to = *(unsigned *)field_member(field, new);
    if (field->next_states[from] & STATE(to))
        return 0;
    log_error("%s cannot go from '%s' to '%s'", (char *)field_member(table->type->fields, old),
              field->choices[from], field->choices[to]);
    return -EUCLEAN;
}

int table_update(struct sql_db *db, const struct table *table, const void *old, const void *new)
{
    const struct field *key = table->type->fields;
    struct parameters parameters = {0};
    struct statement sql = {0};
    int r = add_parameter(&parameters, key, old);

    statement_add(&sql, "UPDATE %s", table->name);
    for_each_field (field, table->type) {
        if (r < 0 || !field_is_stored(field) || field_equals(field, old, new))
            continue;
        r = check_change(table, field, old, new) ?: add_parameter(&parameters, field, new);
        statement_add(&sql, "%s %s = $%d", parameters.count == 2 ? " SET" : ",", field->name,
                      parameters.count);
    }
    statement_add(&sql, " WHERE %s = $1", key->name);
    return r < 0 || parameters.count == 1 ? r : sql_run_values(db, sql.text, parameters.values);
}

static const struct field *state_field(const struct table *table)
{
    const struct field *field = table->type->fields;

    while (!field->next_states)
        field++;
    return field;
}

struct choice_set table_states_before(const struct table *table, unsigned state)
{
    const struct field *field = state_field(table);
    unsigned states = 0;

    for (unsigned each = 0; field->choices[each]; each++)
        states |= field->next_states[each] & STATE(state) ? STATE(each) : 0;
    return choice_set(field->choices, states);
}

int table_set_state(struct sql_db *db, const struct table *table, const char *id, unsigned state)
{
    const struct choice_set before = table_states_before(table, state);
    struct statement sql = {0};

    statement_add(&sql, "UPDATE %s SET state = $2 WHERE id = $1 AND %s", table->name,
                  IS_AMONG("state", "$3"));
    return sql_run(db, sql.text, SQL_TEXT(id), SQL_TEXT(state_field(table)->choices[state]),
                   SQL_TEXT(before.text))
               ?: sql_changes(db);
}
