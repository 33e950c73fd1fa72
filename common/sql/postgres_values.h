/* For postgres.c: values on their way to the server and back. */
#pragma once

#include <libpq-fe.h>

#include "common/sql/sql.h"

/* As PQsendQueryParams(). */
bool postgres_send(PGconn *handle, const char *sql, const struct sql_value *values);

/* It starts zeroed. */
struct postgres_cursor {
    struct sql_row row;
    PGresult *result;
    int position; /* of the current row, from 1 */
};

extern const struct sql_row_reader postgres_rows;
