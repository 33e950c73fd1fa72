/* JSON objects as aligned text on standard output. */
#pragma once

#include "client/client.h"

enum cell_format {
    CELL_PLAIN, /* text, a number, yes or no, or a list of these */
    CELL_SIZE,
    CELL_SETTINGS, /* an object, as "a.b=1,c=2" */
    CELL_LABELS,   /* an object of texts, as "a=x,b=y" */
    CELL_GIB,      /* any number of bytes, in GiB and without the unit */
    CELL_PERCENT,
};

/* A list of columns ends with a NULL title, and has at most 24. */
struct column {
    const char *title;
    /* "a.b" is b within a, at any depth; if a is an array, within each of its items. */
    const char *key;
    enum cell_format format;
    const char *absent;  /* stands for a missing or null value; "-" if NULL */
    const char *sibling; /* a key beside `key`, whose value stands in for a missing one; or NULL */
};

/* A line of titles, then a line per item. */
void table_print(const struct column *columns, const json_t *items);

/* A line per column. */
void table_print_one(const struct column *columns, const json_t *object);

/* Indented, and in ASCII so that it holds no control characters. */
void json_print(const json_t *value);

/* The value under a key such as "a.b.c", or NULL. */
json_t *json_lookup(const json_t *object, const char *key);
