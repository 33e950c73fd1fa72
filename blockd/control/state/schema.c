#include "blockd/control/state/schema.h"

#include <string.h>

#include "common/file.h"
#include "quota/qos_json.h"

const char *const access_mode_names[] = {"ro", "rw", "migration", NULL};

static const char *const migrations[] = {
    "CREATE TABLE node (id TEXT NOT NULL, epoch TEXT, horizon INTEGER NOT NULL,"
    "  generation INTEGER NOT NULL DEFAULT 0, restores INTEGER NOT NULL DEFAULT 0,"
    "  restored INTEGER NOT NULL DEFAULT 0, address TEXT, api_pin TEXT) STRICT;"
    "CREATE TABLE keys (id INTEGER PRIMARY KEY, secret BLOB NOT NULL) STRICT;"
    /* The newest change of every object, including tombstones. A restored catalog reads these. */
    "CREATE TABLE changes (id TEXT PRIMARY KEY, generation INTEGER NOT NULL,"
    "  deleted INTEGER NOT NULL, message TEXT) STRICT;"
    "CREATE INDEX tombstones ON changes (generation) WHERE deleted;"
    /* Holds snapshots too. `revision` counts rollbacks. `is_unpublished` marks a rollback that is
     * recorded but may not be committed in the pool yet; see volumes/put.h. */
    "CREATE TABLE volumes (id TEXT PRIMARY KEY, pool TEXT NOT NULL, size_bytes INTEGER NOT NULL,"
    "  block_bytes INTEGER NOT NULL, qos TEXT NOT NULL, policy TEXT, thick INTEGER NOT NULL,"
    "  revision INTEGER NOT NULL, is_unpublished INTEGER NOT NULL,"
    "  has_failed INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;"
    "CREATE INDEX failed_volumes ON volumes (id) WHERE has_failed;"
    /* Settings are JSON, as in the node protocol. A policy may be named before it has arrived. */
    "CREATE TABLE pools (name TEXT PRIMARY KEY, capacity TEXT NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TABLE policies (id TEXT PRIMARY KEY, qos TEXT NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TABLE tenants (id TEXT PRIMARY KEY, qos TEXT NOT NULL, policy TEXT,"
    "  size_bytes INTEGER NOT NULL, sessions INTEGER NOT NULL, queue_pairs INTEGER NOT NULL,"
    "  memory_regions INTEGER NOT NULL, pinned_bytes INTEGER NOT NULL, share TEXT"
    ") STRICT, WITHOUT ROWID;"
    /* A session's queue pairs, memory regions and pinned bytes are its grant. */
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, tenant TEXT NOT NULL,"
    "  generation INTEGER NOT NULL DEFAULT 0, expires_at INTEGER NOT NULL DEFAULT 0,"
    "  bound_generation INTEGER NOT NULL DEFAULT 0, bound_client BLOB,"
    "  queue_depth INTEGER NOT NULL DEFAULT 0, max_io_bytes INTEGER NOT NULL DEFAULT 0,"
    "  queue_pairs INTEGER NOT NULL DEFAULT 0, memory_regions INTEGER NOT NULL DEFAULT 0,"
    "  pinned_bytes INTEGER NOT NULL DEFAULT 0, fuses_reads INTEGER NOT NULL DEFAULT 0,"
    "  nvme_host TEXT, nvme_access TEXT"
    ") STRICT, WITHOUT ROWID;"
    "CREATE TABLE attachments (id TEXT PRIMARY KEY,"
    "  session TEXT NOT NULL REFERENCES sessions, volume TEXT NOT NULL REFERENCES volumes,"
    "  device_id INTEGER NOT NULL, mode TEXT NOT NULL, write_back INTEGER NOT NULL,"
    "  UNIQUE (session, device_id)) STRICT, WITHOUT ROWID;"
    "CREATE INDEX attachments_by_volume ON attachments (volume);"
    /* A row outlives its tenant, whose last IO may not have been billed yet. */
    "CREATE TABLE metering (tenant TEXT PRIMARY KEY, read_operations INTEGER NOT NULL,"
    "  read_bytes INTEGER NOT NULL, write_operations INTEGER NOT NULL,"
    "  write_bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;",

    /* Version 2. See volumes/damage.h, pools.h and pool_history.h. `is_unmeasured` is a record's
     * `is_size_unverified`. */
    "ALTER TABLE volumes ADD COLUMN is_damaged INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE volumes ADD COLUMN is_lost INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE volumes ADD COLUMN is_unmeasured INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX damaged_volumes ON volumes (id) WHERE is_damaged;"
    "ALTER TABLE attachments ADD COLUMN has_lost_writes INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN is_nvme_tcp INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN tls_key_generation INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE pool_history (name TEXT PRIMARY KEY, directory TEXT, mount_point TEXT NOT NULL,"
    "  cache_id TEXT, uuid TEXT) STRICT, WITHOUT ROWID;"
    /* Grants now cover the queues' rings; see ring_bytes(). A mapped client that fills its tenant's
     * quota could not reconnect with its old grant. */
    "UPDATE sessions SET pinned_bytes = pinned_bytes + 384"
    "  * iif(queue_depth <= 128, 128, iif(queue_depth <= 256, 256, 512))"
    "  * iif(nvme_host IS NULL, queue_pairs + 3 * memory_regions, 6 * queue_pairs);",
};

static const struct sql_schema schema = {
    .description = "a Berth node's database",
    .application_id = 0x42744e64, /* "BtNd" */
    .migrations = migrations,
    .migration_count = ARRAY_COUNT(migrations),
};

static int create_identity(struct node *node)
{
    int r = sql_begin(node->db);

    if (r < 0)
        return r;
    id_generate(node->id, "nod");
    node->key.id = 1;
    random_bytes(node->key.secret, sizeof(node->key.secret));
    r = sql_run(node->db, "INSERT INTO node (id, horizon) VALUES ($1, 0)", SQL_TEXT(node->id));
    if (r == 0)
        r = sql_run(node->db, "INSERT INTO keys (id, secret) VALUES ($1, $2)",
                    SQL_INT(node->key.id), SQL_BLOB(node->key.secret, sizeof(node->key.secret)));
    return sql_end(node->db, r);
}

static int load_identity(struct node *node)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row,
                    "SELECT node.id, keys.id, secret FROM node, keys ORDER BY keys.id DESC");

    if (r < 0)
        return r;
    sql_copy_text(row, 0, node->id, sizeof(node->id));
    node->key.id = sql_int(row, 1);
    return sqlite_copy_blob(row, 2, node->key.secret, sizeof(node->key.secret));
}

int node_open_database(struct node *node, struct error *error)
{
    char path[PATH_MAX];
    int r = path_join(path, node->options->state_directory, "node.db");

    if (r < 0)
        return error_set(error, r, "the path of --state-dir is too long");
    return sqlite_open_with_reserve(path, &schema, &node->db, error);
}

bool node_database_is_full(struct node *node)
{
    NODE_LOCKED(node);

    return sqlite_is_full(node->db);
}

int node_find_id_values(struct node *node, char id[ID_SIZE], const char *sql,
                        const struct sql_value *values)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get_values(node->db, &row, sql, values);

    if (r == 0)
        sql_copy_text(row, 0, id, ID_SIZE);
    return r;
}

int node_take_identity(struct node *node, struct error *error)
{
    int r = load_identity(node);

    if (r == -ENOENT)
        r = create_identity(node);
    if (r < 0)
        return error_set(error, r, "cannot set up the key in %s/node.db: %s",
                         node->options->state_directory, strerror(-r));
    return 0;
}

int qos_from_row(struct sql_row *row, struct qos *qos)
{
    int r = qos_resolve_stored(sql_text(row, 0), sql_text(row, 1), sql_int(row, 2), qos);

    return MIN(r, 0);
}
