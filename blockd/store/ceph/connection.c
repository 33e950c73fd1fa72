/* The connection to Ceph. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    ANSWER_TIMEOUT_MS = 10 * 1000,
    /* Ceph's default is an hour, but a frozen node can wake at any time. */
    BLOCKLIST_SECONDS = 5 * 365 * 24 * 60 * 60,
};

static void cancel_trash_creation(struct ceph_connection *connection)
{
    if (!connection->trash_creation)
        return;
    ceph.rados_aio_cancel(connection->io, connection->trash_creation);
    ceph.rados_aio_release(connection->trash_creation);
    connection->trash_creation = NULL;
}

static int begin_trash_creation(struct ceph_connection *connection)
{
    rados_write_op_t change = ceph.rados_create_write_op();

    ceph.rados_write_op_create(change, LIBRADOS_CREATE_IDEMPOTENT, NULL);
    int r = ceph.rados_aio_create_completion2(NULL, NULL, &connection->trash_creation)
                ?: ceph.rados_aio_write_op_operate(
                       change, connection->io, connection->trash_creation, "rbd_trash", NULL, 0);
    ceph.rados_release_write_op(change);
    return r;
}

/* Creates RBD's trash object in advance. Every removal needs it, and a full pool would have no room
 * for it. This never waits, because that object's OSDs may be down. The next call retries a failed
 * attempt. */
static void ensure_trash_object(struct ceph_connection *connection)
{
    if (connection->trash_creation) {
        if (!ceph.rados_aio_is_complete(connection->trash_creation) ||
            ceph.rados_aio_get_return_value(connection->trash_creation) == 0)
            return;
        cancel_trash_creation(connection);
    }
    if (begin_trash_creation(connection) < 0)
        cancel_trash_creation(connection);
}

void ceph_connection_put(struct ceph_connection **connection)
{
    if (*connection && atomic_fetch_sub(&(*connection)->references, 1) == 1) {
        cancel_trash_creation(*connection);
        if ((*connection)->io)
            ceph.rados_ioctx_destroy((*connection)->io);
        if ((*connection)->cluster)
            ceph.rados_shutdown((*connection)->cluster);
        free(*connection);
    }
    *connection = NULL;
}

static int configure(const struct pool_config *config, struct ceph_connection *connection,
                     struct error *error)
{
    int r = ceph.rados_create(&connection->cluster, config->options[CEPH_USER])
                ?: ceph.rados_conf_read_file(connection->cluster, config->options[CEPH_CONF]);

    if (r < 0)
        return error_set(error, -EINVAL, "cannot read %s: %s",
                         config->options[CEPH_CONF] ?: "/etc/ceph/ceph.conf", strerror(-r));
    return ceph_settings_apply(connection->cluster, error);
}

static int open_connection(const struct pool_config *config, struct ceph_connection *connection,
                           struct error *error)
{
    AUTO(free_text) char *address = NULL;
    int r = ceph.rados_connect(connection->cluster);

    if (r < 0)
        return error_set(
            error, r, "cannot connect to Ceph as client.%s: %s%s",
            config->options[CEPH_USER] ?: "admin", strerror(-r),
            r == -ETIMEDOUT ? "" : "; can this user read its keyring, and is the key right?");
    r = ceph.rados_ioctx_create(connection->cluster, config->location, &connection->io);
    r = r ?: ceph.rados_getaddrs(connection->cluster, &address);
    if (r < 0)
        return error_set(error, r, "cannot open Ceph's pool %s: %s", config->location,
                         strerror(-r));
    /* Without this, every change in a full pool would block, even opening an image or freeing
     * space. */
    ceph.rados_set_pool_full_try(connection->io);
    snprintf(connection->address, sizeof(connection->address), "%s", address);
    return 0;
}

static struct ceph_connection *current_connection_locked(struct ceph_pool *pool)
{
    if (!pool->connection || pool->connection->is_blocklisted)
        return NULL;
    pool->connection->references++;
    return pool->connection;
}

static int reconnect(struct ceph_pool *pool, struct ceph_connection **connection,
                     struct error *error)
{
    AUTO(ceph_connection_put) struct ceph_connection *old = NULL;

    *connection = calloc(1, sizeof(**connection));
    if (!*connection)
        return error_set(error, -ENOMEM, "out of memory");
    (*connection)->references = 1;
    int r = configure(pool->config, *connection, error)
                ?: open_connection(pool->config, *connection, error);
    if (r < 0)
        return r;
    CEPH_LOCKED(pool);
    old = pool->connection;
    pool->connection = *connection;
    pool->connection->references++;
    if (old)
        log_warning(
            "pool %s has been blocklisted by a node that took volumes over, and has connected anew",
            pool->pool.name);
    return 0;
}

int ceph_require_pool(struct ceph_connection *connection)
{
    char name[CEPH_VALUE_SIZE];

    return ceph.rados_ioctx_get_pool_name(connection->io, name, sizeof(name)) == -ENOENT ? -ENOLINK
                                                                                         : 0;
}

/* Blocks for as long as the OSDs do not answer. */
static int probe(struct ceph_connection *connection, char data_pool[CEPH_VALUE_SIZE])
{
    int r = ceph.rados_stat(connection->io, "rbd_directory", NULL, NULL);

    if (r == -ENOENT)
        r = ceph_require_pool(connection);
    r = r ?: ceph_settings_read(connection, "rbd_default_data_pool", data_pool);
    if (r == CEPH_BLOCKLISTED)
        connection->is_blocklisted = true;
    return r;
}

static void note_waiting(struct ceph_pool *pool, bool is_waiting)
{
    CEPH_LOCKED(pool);

    pool->waiting_since_ms = is_waiting ? pool->waiting_since_ms ?: monotonic_ms() : 0;
}

static int measure_pool(struct ceph_pool *pool, struct ceph_connection *connection,
                        struct error *error)
{
    struct pool_space space = pool->space; /* no other thread changes it */
    char cluster_id[40] = "", data_pool[CEPH_VALUE_SIZE] = "";
    int r = probe(connection, data_pool);

    if (r < 0)
        return error_set(error, r, "Ceph's pool %s fails: %s", pool->config->location,
                         r == -ENOLINK ? "it has been deleted" : strerror(-r));
    note_waiting(pool, false);
    ensure_trash_object(connection);
    ceph.rados_cluster_fsid(connection->cluster, cluster_id, sizeof(cluster_id));
    snprintf(space.shared_id, sizeof(space.shared_id), "%s/%" PRId64, cluster_id,
             ceph.rados_ioctx_get_id(connection->io));
    ceph_space_read(pool, connection, *data_pool ? data_pool : pool->config->location, &space);

    CEPH_LOCKED(pool);
    pool->space = space;
    pool->is_measured = true;
    pthread_cond_broadcast(&pool->changed);
    return 0;
}

int ceph_connect(struct ceph_pool *pool, struct error *error)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;

    return reconnect(pool, &connection, error);
}

int ceph_check_health(struct ceph_pool *pool, struct error *error)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;

    note_waiting(pool, true);
    pthread_mutex_lock(&pool->lock);
    connection = current_connection_locked(pool);
    pthread_mutex_unlock(&pool->lock);
    return (connection ? 0 : reconnect(pool, &connection, error))
               ?: measure_pool(pool, connection, error);
}

bool ceph_answers_locked(const struct ceph_pool *pool)
{
    return pool->is_measured &&
           (!pool->waiting_since_ms || monotonic_ms() - pool->waiting_since_ms < ANSWER_TIMEOUT_MS);
}

int ceph_connection_get(struct ceph_pool *pool, struct ceph_connection **connection)
{
    CEPH_LOCKED(pool);

    *connection = ceph_answers_locked(pool) ? current_connection_locked(pool) : NULL;
    return *connection ? 0 : -ENOLINK;
}

static bool is_known_blocklisted(struct ceph_pool *pool, const char *address)
{
    CEPH_LOCKED(pool);

    for (size_t i = 0; i < CEPH_BLOCKLISTED_REMEMBERED; i++) {
        if (strcmp(pool->blocklisted[i], address) == 0)
            return true;
    }
    return false;
}

/* An OSD serves a request only once it has the OSD map that the request was made with. So after
 * this connection has the new map, every OSD that serves it also knows the blocklist entry. */
int ceph_blocklist(struct ceph_pool *pool, struct ceph_connection *connection, const char *address)
{
    if (is_known_blocklisted(pool, address))
        return 0;
    int r = ceph.rados_blocklist_add(connection->cluster, (char *)address, BLOCKLIST_SECONDS)
                ?: ceph.rados_wait_for_latest_osdmap(connection->cluster);
    if (r < 0) {
        log_error("cannot blocklist %s: %s; Ceph's user needs the monitors' `profile rbd`", address,
                  strerror(-r));
        return r;
    }
    log_info("blocklisted %s in Ceph", address);
    CEPH_LOCKED(pool);
    snprintf(pool->blocklisted[pool->blocklisted_count++ % CEPH_BLOCKLISTED_REMEMBERED],
             CEPH_ADDRESS_SIZE, "%s", address);
    return 0;
}
