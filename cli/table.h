/* JSON objects as aligned text on standard output. */
#pragma once

#include <jansson.h>

enum cell_format {
    CELL_PLAIN, /* text, a number, yes or no, or a list of these */
    CELL_SIZE,
    CELL_SETTINGS, /* an object, as "a.b=1,c=2" */
};

/* A list of columns ends with a NULL title, and has at most 16. */
struct column {
    const char *title;
    const char *key; /* "a.b" is b within a; if a is an array, within each of its items */
    enum cell_format format;
    const char *absent; /* stands for a missing or null value; "-" if NULL */
};

/* A line of titles, then a line per item. */
void table_print(const struct column *columns, const json_t *items);

/* A line per column. */
void table_print_one(const struct column *columns, const json_t *object);

/* Indented, and in ASCII so that it holds no control characters. */
void json_print(const json_t *value);
