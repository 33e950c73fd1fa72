/* What the tables' parts of an adoption share. An adoption rewrites the catalog from one node's
 * inventory, in the steps that api/recovery/adopt.c lists. Each step takes the same few statements
 * for any number of objects. */
#pragma once

#include "api/catalog/sql/fragments.h"
#include "api/catalog/sql/table.h"

struct adoption {
    const char *node_id;
    uint64_t restores;   /* the catalog's new count of them */
    uint64_t generation; /* the node's */
    int64_t run_us;
};

/* Runs statements in which $1 to $4 are the members above. */
int adoption_run(struct sql_db *db, const struct adoption *adoption, const char *const *statements);

/* How to make a table's rows from the messages in `node_objects o`. */
struct adopted_rows {
    const struct table *table;
    const char *clauses; /* after the FROM */
    /* Every IMPLIED field but the ID needs an entry. Any other has one only if its value in the
     * message will not do. */
    const struct field_sql *values;
    bool replaces; /* a row with the same ID */
};

int adoption_insert(struct sql_db *db, const struct adoption *adoption,
                    const struct adopted_rows *rows);

// clang-format off
/* SQL for a row of `node_objects`. */
#define MESSAGE(name) "(message ->> '" name "')"
#define MESSAGE_ABOUT(name) "(message -> 'about' ->> '" name "')"
#define AS_NUMBER(text) "CAST(" text " AS BIGINT)"
#define MESSAGE_TERM "coalesce(" AS_NUMBER(MESSAGE("term")) ", 0)"
#define MESSAGE_POLICY "(SELECT p.id FROM qos_policies p WHERE p.id = " MESSAGE("policy") ")"

/* SQL for a row of any table. */
#define IS_ON_NODE "id IN (SELECT id FROM node_objects)"
#define UNIQUE_NAME "substr(name, 1, 100) || '-' || substr(id, 5)"

/* Of two objects with one name, the one on the node has had it last, and keeps it. */
#define FREE_NAMES(table, kind, scope)                                                             \
    "UPDATE " table " SET name = " UNIQUE_NAME " WHERE EXISTS (SELECT 1 FROM node_objects o"       \
    " WHERE o.kind = " kind " AND o.scope = " scope " AND o.name = " table ".name"                 \
    " AND o.id <> " table ".id)"

/* The objects that some node has to let go of. */
#define RELEASED "(SELECT object_id FROM changes WHERE leftover > 0)"

/* NULL if the volume's pool has no data of it. */
#define FILE_SIZE_OF(volume)                                                                       \
    "(SELECT nullif(f.size_bytes, 0) FROM node_files f WHERE f.id = " volume ".id"                 \
    " AND f.pool = " volume ".pool)"

/* For a row of `volumes` on the node $1: whether the lack of its file says nothing. */
#define FILE_IS_UNKNOWN "pool IN (SELECT name FROM pools WHERE node_id = $1 AND " POOL_IS_DOWN ")"
// clang-format on
