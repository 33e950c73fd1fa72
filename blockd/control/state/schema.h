/* The node's database: its layout, and the identity and key that are made on the first start. */
#pragma once

#include "blockd/control/node.h"

extern const char *const access_mode_names[]; /* as stored and as sent; ends with NULL */

int node_open_database(struct node *node, struct error *error);
int node_take_identity(struct node *node, struct error *error);
bool node_database_is_full(struct node *node); /* see sqlite_open_with_reserve() */

/* Writes the ID that the query selects first, or returns -ENOENT. It takes the node's lock. */
#define node_find_id(node, id, sql, ...) node_find_id_values(node, id, sql, SQL_VALUES(__VA_ARGS__))
int node_find_id_values(struct node *node, char id[ID_SIZE], const char *sql,
                        const struct sql_value *values);

/* Computes an object's effective QoS from a row whose first three columns are its policy's
 * settings, its own settings and its size. */
int qos_from_row(struct sql_row *row, struct qos *qos);
