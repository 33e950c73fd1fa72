/* Which node owns an image. The record is an attribute of the object berth_owner.ID. It holds the
 * format's version, the term, the node's ID, and the node's client address or "-". Every change is
 * a compare-and-swap. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/log.h"
#include "common/units.h"

#define ATTRIBUTE "owner"
#define IDLE "-"

enum {
    FORMAT_VERSION = 1,
    RECORD_SIZE = 256,
    ATTEMPTS_MAX = 8,
    /* While a part of Ceph is down, more callers than this could block all the threads that answer
     * berth-api. */
    ACQUIRERS_MAX = 96,
};

struct record {
    char object[CEPH_NAME_SIZE + 16];
    char text[RECORD_SIZE]; /* empty if there is no record */
    uint64_t term;
    char node_id[ID_SIZE], address[CEPH_ADDRESS_SIZE];
};

static int parse_record(struct record *record)
{
    char version[24] = "", term[24] = "";
    uint64_t number;
    int count = sscanf(record->text, "%23s %23s %28s %127s", version, term, record->node_id,
                       record->address);

    if (parse_count(version, 1, FORMAT_VERSION, &number) == 0 && count == 4 &&
        parse_count(term, 0, INT64_MAX, &record->term) == 0)
        return 0;
    log_error("%s is damaged, or has a format above %d and needs a newer Berth", record->object,
              FORMAT_VERSION);
    return -EPROTO;
}

static int read_record(const struct ceph_ownership *ownership, struct record *record)
{
    *record = (struct record){.address = IDLE};
    snprintf(record->object, sizeof(record->object), "berth_owner.%s",
             ceph_name_of(ownership->pool, ownership->id, "").text);
    int r = ceph.rados_getxattr(ownership->connection->io, record->object, ATTRIBUTE, record->text,
                                RECORD_SIZE - 1);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return parse_record(record);
}

/* A NULL address removes the record. Returns -EAGAIN if the record has changed since it was
 * read. */
static int write_record(const struct ceph_ownership *ownership, const struct record *old,
                        uint64_t term, const char *address)
{
    rados_write_op_t change = ceph.rados_create_write_op();
    char text[RECORD_SIZE];
    int length = snprintf(text, sizeof(text), "%d %" PRIu64 " %s %s", FORMAT_VERSION, term,
                          ownership->pool->node_id, address ?: "");

    if (*old->text)
        ceph.rados_write_op_cmpxattr(change, ATTRIBUTE, LIBRADOS_CMPXATTR_OP_EQ, old->text,
                                     strlen(old->text));
    else
        ceph.rados_write_op_create(change, LIBRADOS_CREATE_EXCLUSIVE, NULL);
    if (address)
        ceph.rados_write_op_setxattr(change, ATTRIBUTE, text, length);
    else
        ceph.rados_write_op_remove(change);
    int r = ceph.rados_write_op_operate(change, ownership->connection->io, old->object, NULL, 0);
    ceph.rados_release_write_op(change);
    return r == -ECANCELED || r == -EEXIST || r == -ENOENT ? -EAGAIN : r;
}

/* The two may spell the same address with different prefixes, such as "v1:". */
static bool is_same_client(const char *locker, const char *address)
{
    return strstr(locker, address) || strstr(address, locker);
}

/* Breaks RBD's lock only if `address` holds it, so that an operator's tool is not cut off. */
static int break_lock_of(const struct ceph_ownership *ownership, const char *address)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    rbd_lock_mode_t mode;
    char *locker = NULL;
    size_t count = 1;
    int r = ceph.rbd_open(ownership->connection->io,
                          ceph_name_of(ownership->pool, ownership->id, "").text, &image, NULL)
                ?: ceph.rbd_lock_get_owners(image, &mode, &locker, &count);

    if (r == 0 && is_same_client(locker, address))
        r = ceph.rbd_lock_break(image, mode, locker);
    if (locker)
        ceph.rbd_lock_get_owners_cleanup(&locker, 1);
    return r == -ENOENT ? 0 : r;
}

/* The old address stays in the record until it has been blocklisted, so a crash at any point is
 * safe. It may be this node's own address from before a restart, whose writes could still be in
 * flight. */
static int try_to_take_record(struct ceph_ownership *ownership, uint64_t term)
{
    struct record old;
    int r = read_record(ownership, &old);

    if (r < 0)
        return r;
    if (*old.text && strcmp(old.node_id, ownership->pool->node_id) != 0 && old.term >= term)
        return STORE_TAKEN_OVER;
    if (strcmp(old.address, IDLE) != 0 && strcmp(old.address, ownership->connection->address) != 0)
        r = ceph_blocklist(ownership->pool, ownership->connection, old.address)
                ?: break_lock_of(ownership, old.address);
    return r
               ?: write_record(ownership, &old, term > old.term ? term : old.term,
                               ownership->connection->address);
}

static int take_record(struct ceph_ownership *ownership, uint64_t term)
{
    int r = -EAGAIN;

    for (int i = 0; r == -EAGAIN && i < ATTEMPTS_MAX; i++)
        r = try_to_take_record(ownership, term);
    if (r == CEPH_BLOCKLISTED)
        ownership->connection->is_blocklisted = true;
    return r;
}

/* If this fails, the only harm is that the next owner blocklists this address needlessly. */
static void release_record(struct ceph_ownership *ownership)
{
    struct record old;

    ceph_image_close(&ownership->image);
    if (read_record(ownership, &old) == 0 &&
        strcmp(old.address, ownership->connection->address) == 0)
        write_record(ownership, &old, old.term, ownership->removes_record ? NULL : IDLE);
}

static struct ceph_ownership *find_locked(struct ceph_pool *pool, const char *id,
                                          const struct ceph_connection *connection)
{
    list_for_each (struct ceph_ownership, each, &pool->ownerships, member) {
        if (each->connection == connection && strcmp(each->id, id) == 0)
            return each;
    }
    return NULL;
}

/* Returns the ID's ownership with a new reference, and marked as busy. A new ownership takes over
 * `*connection`. */
static struct ceph_ownership *join(struct ceph_pool *pool, const char *id,
                                   struct ceph_connection **connection)
{
    CEPH_LOCKED(pool);
    struct ceph_ownership *ownership;

    while ((ownership = find_locked(pool, id, *connection)) && ownership->is_busy)
        pthread_cond_wait(&pool->changed, &pool->lock);
    if (!ownership && (ownership = calloc(1, sizeof(*ownership)))) {
        *ownership = (struct ceph_ownership){pool, .connection = *connection};
        *connection = NULL;
        snprintf(ownership->id, sizeof(ownership->id), "%s", id);
        list_append(&pool->ownerships, &ownership->member);
    }
    if (ownership) {
        ownership->references++;
        ownership->is_busy = true;
    }
    return ownership;
}

/* Returns the number of references. */
static unsigned make_busy(struct ceph_ownership *ownership)
{
    CEPH_LOCKED(ownership->pool);

    while (ownership->is_busy)
        pthread_cond_wait(&ownership->pool->changed, &ownership->pool->lock);
    ownership->is_busy = true;
    return ownership->references;
}

static void make_idle(struct ceph_ownership *ownership, bool leaves)
{
    CEPH_LOCKED(ownership->pool);

    ownership->is_busy = false;
    ownership->references -= leaves;
    if (!ownership->references)
        list_remove(&ownership->member);
    pthread_cond_broadcast(&ownership->pool->changed);
}

static unsigned count_acquirer(struct ceph_pool *pool, int step)
{
    CEPH_LOCKED(pool);

    return pool->acquirer_count += step;
}

static int acquire(struct ceph_pool *pool, const char *id, uint64_t term,
                   struct ceph_ownership **ownership)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;
    int r = ceph_connection_get(pool, &connection);

    *ownership = r < 0 ? NULL : join(pool, id, &connection);
    if (!*ownership)
        return r ?: -ENOMEM;
    r = take_record(*ownership, term);
    make_idle(*ownership, false);
    if (r < 0)
        ceph_ownership_release(ownership);
    return r;
}

int ceph_ownership_acquire(struct ceph_pool *pool, const char *id, uint64_t term,
                           struct ceph_ownership **ownership)
{
    int r = count_acquirer(pool, 1) > ACQUIRERS_MAX ? -ENOLINK : acquire(pool, id, term, ownership);

    count_acquirer(pool, -1);
    return r;
}

/* Returns 1 if the image has to be reopened for Berth's settings to take effect, for example to
 * turn off a cache. */
static int open_exclusively(struct ceph_ownership *ownership)
{
    const struct ceph_name name = ceph_name_of(ownership->pool, ownership->id, "");
    int r = ceph.rbd_open(ownership->connection->io, name.text, &ownership->image, NULL)
                ?: ceph.rbd_lock_acquire(ownership->image, RBD_LOCK_MODE_EXCLUSIVE)
                ?: ceph_settings_pin(ownership->image, ownership->id);

    if (r != 0)
        ceph_image_close(&ownership->image);
    return r == -ENOENT ? ceph_require_pool(ownership->connection) ?: r : r;
}

int ceph_ownership_open_image(struct ceph_ownership *ownership)
{
    make_busy(ownership);
    int r = ownership->image ? ceph.rbd_lock_acquire(ownership->image, RBD_LOCK_MODE_EXCLUSIVE)
                             : open_exclusively(ownership);

    if (r > 0 && (r = open_exclusively(ownership)) > 0)
        r = -EAGAIN;
    make_idle(ownership, false);
    if (r == CEPH_BLOCKLISTED)
        ownership->connection->is_blocklisted = true;
    return r;
}

void ceph_ownership_release(struct ceph_ownership **pointer)
{
    struct ceph_ownership *ownership = *pointer;

    *pointer = NULL;
    if (!ownership)
        return;
    bool is_last = make_busy(ownership) == 1;
    if (is_last)
        release_record(ownership);
    make_idle(ownership, true);
    if (!is_last)
        return;
    ceph_connection_put(&ownership->connection);
    free(ownership);
}
