#include "common/sql/postgres_values.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/json/fields.h"

enum {
    VALUES_MAX = 64
};

/* The server's numbers for its built-in types, which never change. */
enum {
    OID_INFERRED = 0,
    OID_BOOL = 16,
    OID_INT8 = 20,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_FLOAT8 = 701,
    OID_NUMERIC = 1700,
};

/* The server would refuse it. What is stored has been checked, so this is only ever searched for,
 * as a name from a request's path is. */
static char *copy_as_ascii(const char *text)
{
    char *copy = strdup(text);

    for (char *c = copy; c && *c; c++)
        *c = (unsigned char)*c < 0x80 ? *c : '?';
    return copy;
}

/* Gives a new text, or NULL without memory. */
static char *spell(const struct sql_value *value)
{
    char *text;

    if (value->type != SQL_TYPE_INT && value->type != SQL_TYPE_BOOL)
        return json_text_is_valid(value->bytes) ? strdup(value->bytes)
                                                : copy_as_ascii(value->bytes);
    return asprintf(&text, "%" PRId64, value->integer) < 0 ? NULL : text;
}

bool postgres_send(PGconn *handle, const char *sql, const struct sql_value *values)
{
    static const Oid oids[] = {
        [SQL_TYPE_INT] = OID_INT8,
        [SQL_TYPE_BOOL] = OID_BOOL,
        [SQL_TYPE_TEXT] = OID_TEXT,
        [SQL_TYPE_ANY] = OID_INFERRED,
    };
    char *texts[VALUES_MAX] = {0};
    Oid types[VALUES_MAX] = {0};
    bool is_whole = true;
    int count = 0;

    for (; values[count].type; count++) {
        assert(count < VALUES_MAX && values[count].type < ARRAY_COUNT(oids));
        types[count] = oids[values[count].type];
        texts[count] = values[count].is_null ? NULL : spell(&values[count]);
        is_whole &= values[count].is_null || texts[count];
    }
    bool is_sent = is_whole && PQsendQueryParams(handle, sql, count, types,
                                                 (const char *const *)texts, NULL, NULL, 0);
    while (count)
        free(texts[--count]);
    return is_sent;
}

static struct postgres_cursor *cursor_of(struct sql_row *row)
{
    return CONTAINER_OF(row, struct postgres_cursor, row);
}

static int next(struct sql_row *row)
{
    struct postgres_cursor *cursor = cursor_of(row);

    if (cursor->position == PQntuples(cursor->result))
        return 0;
    cursor->position++;
    return 1;
}

static void finish(struct sql_row *row)
{
    PQclear(cursor_of(row)->result);
    free(row);
}

static int column_count(struct sql_row *row)
{
    return PQnfields(cursor_of(row)->result);
}

static const char *column_name(struct sql_row *row, int column)
{
    return PQfname(cursor_of(row)->result, column);
}

static enum sql_type column_type(struct sql_row *row, int column)
{
    const struct postgres_cursor *cursor = cursor_of(row);

    if (PQgetisnull(cursor->result, cursor->position - 1, column))
        return SQL_TYPE_NULL;
    switch (PQftype(cursor->result, column)) {
    case OID_BOOL:
    case OID_INT4:
    case OID_INT8:
    case OID_NUMERIC: /* as a sum of integers is */
        return SQL_TYPE_INT;
    case OID_FLOAT8:
        return SQL_TYPE_REAL;
    default:
        return SQL_TYPE_TEXT;
    }
}

static const char *text_at(struct sql_row *row, int column)
{
    const struct postgres_cursor *cursor = cursor_of(row);
    const char *text = PQgetvalue(cursor->result, cursor->position - 1, column);

    if (column_type(row, column) == SQL_TYPE_NULL)
        return NULL;
    if (PQftype(cursor->result, column) == OID_BOOL)
        return *text == 't' ? "1" : "0";
    return text;
}

static double real_at(struct sql_row *row, int column)
{
    return strtod(sql_text(row, column), NULL);
}

/* Like SQLite, it gives the nearest for what is out of range. */
static int64_t integer_at(struct sql_row *row, int column)
{
    if (column_type(row, column) != SQL_TYPE_REAL)
        return strtoll(sql_text(row, column), NULL, 10);
    double real = real_at(row, column);
    return real >= 0x1p63 ? INT64_MAX : (int64_t)MAX(real, -0x1p63);
}

const struct sql_row_reader postgres_rows = {
    next, finish, column_count, column_name, column_type, text_at, integer_at, real_at,
};
