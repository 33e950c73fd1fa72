/* The connection to Ceph. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    SILENCE_MS = 10 * 1000,
    /* A frozen node can wake at any time, and Ceph's default is an hour. */
    BLOCKLIST_SECONDS = 5 * 365 * 24 * 60 * 60,
};

void ceph_link_put(struct ceph_link **link)
{
    if (*link && atomic_fetch_sub(&(*link)->references, 1) == 1) {
        ceph_trash_stop_preparing(*link);
        if ((*link)->io)
            ceph.rados_ioctx_destroy((*link)->io);
        if ((*link)->cluster)
            ceph.rados_shutdown((*link)->cluster);
        free(*link);
    }
    *link = NULL;
}

static int configure(const struct pool_config *config, struct ceph_link *link, struct error *error)
{
    int r = ceph.rados_create(&link->cluster, config->options[CEPH_USER])
                ?: ceph.rados_conf_read_file(link->cluster, config->options[CEPH_CONF]);

    if (r < 0)
        return error_set(error, -EINVAL, "cannot read %s: %s",
                         config->options[CEPH_CONF] ?: "/etc/ceph/ceph.conf", strerror(-r));
    return ceph_settings_apply(link->cluster, error);
}

static int connect_link(const struct pool_config *config, struct ceph_link *link,
                        struct error *error)
{
    AUTO(free_text) char *address = NULL;
    int r = ceph.rados_connect(link->cluster);

    if (r < 0)
        return error_set(
            error, r, "cannot connect to Ceph as client.%s: %s%s",
            config->options[CEPH_USER] ?: "admin", strerror(-r),
            r == -ETIMEDOUT ? "" : "; can this user read its keyring, and is the key right?");
    r = ceph.rados_ioctx_create(link->cluster, config->location, &link->io);
    r = r ?: ceph.rados_getaddrs(link->cluster, &address);
    if (r < 0)
        return error_set(error, r, "cannot open Ceph's pool %s: %s", config->location,
                         strerror(-r));
    /* Or in a full pool every change would wait, even one that opens an image or frees space. */
    ceph.rados_set_pool_full_try(link->io);
    snprintf(link->address, sizeof(link->address), "%s", address);
    return 0;
}

static struct ceph_link *current_link(struct ceph_pool *pool)
{
    if (!pool->link || pool->link->is_blocklisted)
        return NULL;
    pool->link->references++;
    return pool->link;
}

static int reconnect(struct ceph_pool *pool, struct ceph_link **link, struct error *error)
{
    AUTO(ceph_link_put) struct ceph_link *old = NULL;

    *link = calloc(1, sizeof(**link));
    if (!*link)
        return error_set(error, -ENOMEM, "out of memory");
    (*link)->references = 1;
    int r = configure(pool->config, *link, error) ?: connect_link(pool->config, *link, error);
    if (r < 0)
        return r;
    CEPH_LOCKED(pool);
    old = pool->link;
    pool->link = *link;
    pool->link->references++;
    if (old)
        log_warning(
            "pool %s has been blocklisted by a node that took volumes over, and has connected anew",
            pool->pool.name);
    return 0;
}

int ceph_link_require_pool(struct ceph_link *link)
{
    char name[CEPH_VALUE_SIZE];

    return ceph.rados_ioctx_get_pool_name(link->io, name, sizeof(name)) == -ENOENT ? -ENOLINK : 0;
}

/* It waits for as long as the OSDs do not answer. */
static int probe(struct ceph_link *link, char data_pool[CEPH_VALUE_SIZE])
{
    int r = ceph.rados_stat(link->io, "rbd_directory", NULL, NULL);

    if (r == -ENOENT)
        r = ceph_link_require_pool(link);
    r = r ?: ceph_settings_read(link, "rbd_default_data_pool", data_pool);
    if (r == CEPH_BLOCKLISTED)
        link->is_blocklisted = true;
    return r;
}

static void note_silence(struct ceph_pool *pool, bool is_silent)
{
    CEPH_LOCKED(pool);

    pool->silent_since_ms = is_silent ? pool->silent_since_ms ?: monotonic_ms() : 0;
}

static int take_measure(struct ceph_pool *pool, struct ceph_link *link, struct error *error)
{
    struct pool_space space = pool->space; /* which no other thread changes */
    char cluster_id[40] = "", data_pool[CEPH_VALUE_SIZE] = "";
    int r = probe(link, data_pool);

    if (r < 0)
        return error_set(error, r, "Ceph's pool %s fails: %s", pool->config->location,
                         r == -ENOLINK ? "it has been deleted" : strerror(-r));
    note_silence(pool, false);
    ceph_trash_prepare(link);
    ceph.rados_cluster_fsid(link->cluster, cluster_id, sizeof(cluster_id));
    snprintf(space.shared_id, sizeof(space.shared_id), "%s/%" PRId64, cluster_id,
             ceph.rados_ioctx_get_id(link->io));
    ceph_space_read(pool, link, *data_pool ? data_pool : pool->config->location, &space);

    CEPH_LOCKED(pool);
    pool->space = space;
    pool->is_measured = true;
    pthread_cond_broadcast(&pool->changed);
    return 0;
}

int ceph_link_connect(struct ceph_pool *pool, struct error *error)
{
    AUTO(ceph_link_put) struct ceph_link *link = NULL;

    return reconnect(pool, &link, error);
}

int ceph_link_tend(struct ceph_pool *pool, struct error *error)
{
    AUTO(ceph_link_put) struct ceph_link *link = NULL;

    note_silence(pool, true);
    pthread_mutex_lock(&pool->lock);
    link = current_link(pool);
    pthread_mutex_unlock(&pool->lock);
    return (link ? 0 : reconnect(pool, &link, error)) ?: take_measure(pool, link, error);
}

bool ceph_answers(const struct ceph_pool *pool)
{
    return pool->is_measured &&
           (!pool->silent_since_ms || monotonic_ms() - pool->silent_since_ms < SILENCE_MS);
}

int ceph_link_get(struct ceph_pool *pool, struct ceph_link **link)
{
    CEPH_LOCKED(pool);

    *link = ceph_answers(pool) ? current_link(pool) : NULL;
    return *link ? 0 : -ENOLINK;
}

static bool is_fenced(struct ceph_pool *pool, const char *address)
{
    CEPH_LOCKED(pool);

    for (size_t i = 0; i < CEPH_FENCED_REMEMBERED; i++) {
        if (strcmp(pool->fenced[i], address) == 0)
            return true;
    }
    return false;
}

/* An OSD serves a request only once it has the map that the request was made with. */
int ceph_link_fence(struct ceph_pool *pool, struct ceph_link *link, const char *address)
{
    if (is_fenced(pool, address))
        return 0;
    int r = ceph.rados_blocklist_add(link->cluster, (char *)address, BLOCKLIST_SECONDS)
                ?: ceph.rados_wait_for_latest_osdmap(link->cluster);
    if (r < 0) {
        log_error("cannot blocklist %s: %s; Ceph's user needs the monitors' `profile rbd`", address,
                  strerror(-r));
        return r;
    }
    log_info("blocklisted %s in Ceph", address);
    CEPH_LOCKED(pool);
    snprintf(pool->fenced[pool->fenced_count++ % CEPH_FENCED_REMEMBERED], CEPH_ADDRESS_SIZE, "%s",
             address);
    return 0;
}
