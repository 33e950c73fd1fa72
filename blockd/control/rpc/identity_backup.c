#include "blockd/control/rpc/identity_backup.h"

#include <string.h>

#include "blockd/control/rpc/errors.h"
#include "blockd/control/state/metering.h"
#include "common/hex.h"
#include "model/catalog_backup_file.h"

static int describe_keys(struct sql_db *db, json_t *keys)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(db, &row, "SELECT id, lower(hex(secret)) FROM keys");

    while (r >= 0 && (r = sql_next(row)) > 0) {
        if (json_array_append_new(keys, json_pack("[Is]", sql_int(row, 0), sql_text(row, 1))) < 0)
            r = -ENOMEM;
    }
    return r;
}

int rpc_get_backup(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    json_auto_t *keys = json_array();
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = metering_store_locked(node, NULL);

    if (r == 0)
        r = describe_keys(node->db, keys);
    if (r == 0)
        r = sql_get(node->db, &row,
                    "SELECT json_group_array(json_array(tenant, read_operations, read_bytes,"
                    " write_operations, write_bytes)), (SELECT address FROM node), (SELECT api_pin "
                    "FROM node) FROM metering");
    if (r < 0)
        return rpc_report_failure(exchange, r);
    return http_reply(exchange, 200,
                      json_pack("{ss ss? ss? sO so}", "id", node->id, "address",
                                sql_optional_text(row, 1), "api_pin", sql_optional_text(row, 2),
                                "keys", keys, "metering", json_loads(sql_text(row, 0), 0, NULL)));
}

static int restore_keys(struct sql_db *db, const char *part)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct credential_key key;
    int r = sql_query(db, &row, "SELECT value ->> 0, value ->> 1 FROM json_each($1, '$.keys')",
                      SQL_TEXT(part));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        r = hex_decode(key.secret, sizeof(key.secret), sql_text(row, 1));
        if (r == 0)
            r = sql_run(db, "INSERT INTO keys (id, secret) VALUES ($1, $2)",
                        SQL_INT(sql_int(row, 0)), SQL_BLOB(key.secret, sizeof(key.secret)));
    }
    return r;
}

static int restore(struct sql_db *db, const char *part)
{
    static const char *const steps[] = {
        "DELETE FROM node",
        "DELETE FROM keys",
        "DELETE FROM metering",
        ("INSERT INTO node (id, horizon, restored, address, api_pin)"
         " VALUES ($1 ->> 'id', 0, 1, $1 ->> 'address', $1 ->> 'api_pin')"),
        ("INSERT INTO metering SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3,"
         " value ->> 4 FROM json_each($1, '$.metering')"),
        NULL,
    };
    int r = sql_begin(db);

    if (r < 0)
        return r;
    r = sql_run_each(db, steps, SQL_TEXT(part));
    return sql_end(db, r < 0 ? r : restore_keys(db, part));
}

static int find_part(struct sql_db *backup, const char *wanted, struct sql_row **row,
                     struct error *error)
{
    int r = sql_get(backup, row,
                    "SELECT part, count(*) FROM backup_nodes WHERE $1 IS NULL OR $1 IN (id, name)",
                    SQL_TEXT(wanted));

    if (r < 0)
        return error_set(error, r, "cannot read the backup's nodes: %s", strerror(-r));
    if (sql_int(*row, 1) == 0)
        return error_set(error, -ENOENT, "the backup has no keys of %s", wanted ?: "any node");
    if (sql_int(*row, 1) > 1)
        return error_set(error, -EINVAL,
                         "the backup has several nodes; name this one with --restore-node");
    return 0;
}

/* A node that has only been started on an empty directory has an identity but nothing to lose, so
 * the backup may replace it. */
int node_read_backup(struct node *node, struct error *error)
{
    const struct options *options = node->options;
    AUTO(sql_close) struct sql_db *backup = NULL;
    AUTO(sql_finish) struct sql_row *row = NULL;
    uint64_t is_used;
    int r = backup_file_open(options->restore_file, &backup, error);

    if (r < 0)
        return r;
    r = sql_get_count(node->db, &is_used, "SELECT count(*) FROM node WHERE generation > 0");
    if (r == 0 && is_used)
        return error_set(error, -EEXIST,
                         "%s/node.db is in use and is newer than any backup, so nothing was "
                         "restored; if it is damaged, move it away first",
                         options->state_directory);
    if (r == 0 && (r = find_part(backup, options->restored_node, &row, error)) < 0)
        return r;
    if (r == 0)
        r = restore(node->db, sql_text(row, 0));
    return r < 0 ? error_set(error, r, "cannot restore the node: %s", strerror(-r)) : 0;
}
