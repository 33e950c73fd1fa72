/* Who owns an image. Its record is the attribute of an object berth_owner.ID: the format's version,
 * the term, the node, and its address or "-". Every change compares the old record first. */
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
    /* With a part of Ceph down, more could take all the threads that berth-api is answered on. */
    CLAIMS_MAX = 96,
};

struct record {
    char object[CEPH_NAME_SIZE + 16];
    char text[RECORD_SIZE]; /* empty if there is none */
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

static int read_record(const struct ceph_tenure *tenure, struct record *record)
{
    *record = (struct record){.address = IDLE};
    snprintf(record->object, sizeof(record->object), "berth_owner.%s",
             ceph_name_of(tenure->pool, tenure->id, "").text);
    int r = ceph.rados_getxattr(tenure->link->io, record->object, ATTRIBUTE, record->text,
                                RECORD_SIZE - 1);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return parse_record(record);
}

/* A NULL address removes it. -EAGAIN if it is no longer as it was read. */
static int write_record(const struct ceph_tenure *tenure, const struct record *old, uint64_t term,
                        const char *address)
{
    rados_write_op_t change = ceph.rados_create_write_op();
    char text[RECORD_SIZE];
    int length = snprintf(text, sizeof(text), "%d %" PRIu64 " %s %s", FORMAT_VERSION, term,
                          tenure->pool->node_id, address ?: "");

    if (*old->text)
        ceph.rados_write_op_cmpxattr(change, ATTRIBUTE, LIBRADOS_CMPXATTR_OP_EQ, old->text,
                                     strlen(old->text));
    else
        ceph.rados_write_op_create(change, LIBRADOS_CREATE_EXCLUSIVE, NULL);
    if (address)
        ceph.rados_write_op_setxattr(change, ATTRIBUTE, text, length);
    else
        ceph.rados_write_op_remove(change);
    int r = ceph.rados_write_op_operate(change, tenure->link->io, old->object, NULL, 0);
    ceph.rados_release_write_op(change);
    return r == -ECANCELED || r == -EEXIST || r == -ENOENT ? -EAGAIN : r;
}

/* The two may spell it with different prefixes, such as "v1:". */
static bool is_same_client(const char *locker, const char *address)
{
    return strstr(locker, address) || strstr(address, locker);
}

/* Anyone else's lock stays, so that an operator's tool is not cut off. */
static int break_lock_of(const struct ceph_tenure *tenure, const char *address)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    rbd_lock_mode_t mode;
    char *locker = NULL;
    size_t count = 1;
    int r = ceph.rbd_open(tenure->link->io, ceph_name_of(tenure->pool, tenure->id, "").text, &image,
                          NULL)
                ?: ceph.rbd_lock_get_owners(image, &mode, &locker, &count);

    if (r == 0 && is_same_client(locker, address))
        r = ceph.rbd_lock_break(image, mode, locker);
    if (locker)
        ceph.rbd_lock_get_owners_cleanup(&locker, 1);
    return r == -ENOENT ? 0 : r;
}

/* The old address stays in the record until it has been dealt with, whatever crashes. It may be
 * this node's own from before a restart, whose writes could still be under way. */
static int try_to_claim(struct ceph_tenure *tenure, uint64_t term)
{
    struct record old;
    int r = read_record(tenure, &old);

    if (r < 0)
        return r;
    if (*old.text && strcmp(old.node_id, tenure->pool->node_id) != 0 && old.term >= term)
        return STORE_TAKEN_OVER;
    if (strcmp(old.address, IDLE) != 0 && strcmp(old.address, tenure->link->address) != 0)
        r = ceph_link_fence(tenure->pool, tenure->link, old.address)
                ?: break_lock_of(tenure, old.address);
    return r
               ?: write_record(tenure, &old, term > old.term ? term : old.term,
                               tenure->link->address);
}

static int claim(struct ceph_tenure *tenure, uint64_t term)
{
    int r = -EAGAIN;

    for (int i = 0; r == -EAGAIN && i < ATTEMPTS_MAX; i++)
        r = try_to_claim(tenure, term);
    if (r == CEPH_BLOCKLISTED)
        tenure->link->is_blocklisted = true;
    return r;
}

/* If this fails, the next owner only blocklists without need. */
static void let_go(struct ceph_tenure *tenure)
{
    struct record old;

    ceph_image_close(&tenure->image);
    if (read_record(tenure, &old) == 0 && strcmp(old.address, tenure->link->address) == 0)
        write_record(tenure, &old, old.term, tenure->is_gone ? NULL : IDLE);
}

static struct ceph_tenure *find(struct ceph_pool *pool, const char *id,
                                const struct ceph_link *link)
{
    list_for_each (struct ceph_tenure, each, &pool->tenures, member) {
        if (each->link == link && strcmp(each->id, id) == 0)
            return each;
    }
    return NULL;
}

/* Gives it as busy. Takes over the link if it is new. */
static struct ceph_tenure *join(struct ceph_pool *pool, const char *id, struct ceph_link **link)
{
    CEPH_LOCKED(pool);
    struct ceph_tenure *tenure;

    while ((tenure = find(pool, id, *link)) && tenure->is_busy)
        pthread_cond_wait(&pool->changed, &pool->lock);
    if (!tenure && (tenure = calloc(1, sizeof(*tenure)))) {
        *tenure = (struct ceph_tenure){pool, .link = *link};
        *link = NULL;
        snprintf(tenure->id, sizeof(tenure->id), "%s", id);
        list_append(&pool->tenures, &tenure->member);
    }
    if (tenure) {
        tenure->references++;
        tenure->is_busy = true;
    }
    return tenure;
}

/* Returns how many have it. */
static unsigned make_busy(struct ceph_tenure *tenure)
{
    CEPH_LOCKED(tenure->pool);

    while (tenure->is_busy)
        pthread_cond_wait(&tenure->pool->changed, &tenure->pool->lock);
    tenure->is_busy = true;
    return tenure->references;
}

static void make_idle(struct ceph_tenure *tenure, bool leaves)
{
    CEPH_LOCKED(tenure->pool);

    tenure->is_busy = false;
    tenure->references -= leaves;
    if (!tenure->references)
        list_remove(&tenure->member);
    pthread_cond_broadcast(&tenure->pool->changed);
}

static unsigned count_claim(struct ceph_pool *pool, int step)
{
    CEPH_LOCKED(pool);

    return pool->claim_count += step;
}

static int begin(struct ceph_pool *pool, const char *id, uint64_t term, struct ceph_tenure **tenure)
{
    AUTO(ceph_link_put) struct ceph_link *link = NULL;
    int r = ceph_link_get(pool, &link);

    *tenure = r < 0 ? NULL : join(pool, id, &link);
    if (!*tenure)
        return r ?: -ENOMEM;
    r = claim(*tenure, term);
    make_idle(*tenure, false);
    if (r < 0)
        ceph_tenure_end(tenure);
    return r;
}

int ceph_tenure_begin(struct ceph_pool *pool, const char *id, uint64_t term,
                      struct ceph_tenure **tenure)
{
    int r = count_claim(pool, 1) > CLAIMS_MAX ? -ENOLINK : begin(pool, id, term, tenure);

    count_claim(pool, -1);
    return r;
}

/* Returns 1 if it has to be opened anew, to be rid of a cache for example. */
static int open_exclusively(struct ceph_tenure *tenure)
{
    const struct ceph_name name = ceph_name_of(tenure->pool, tenure->id, "");
    int r = ceph.rbd_open(tenure->link->io, name.text, &tenure->image, NULL)
                ?: ceph.rbd_lock_acquire(tenure->image, RBD_LOCK_MODE_EXCLUSIVE)
                ?: ceph_settings_pin(tenure->image, tenure->id);

    if (r != 0)
        ceph_image_close(&tenure->image);
    return r == -ENOENT ? ceph_link_require_pool(tenure->link) ?: r : r;
}

int ceph_tenure_open(struct ceph_tenure *tenure)
{
    make_busy(tenure);
    int r = tenure->image ? ceph.rbd_lock_acquire(tenure->image, RBD_LOCK_MODE_EXCLUSIVE)
                          : open_exclusively(tenure);

    if (r > 0 && (r = open_exclusively(tenure)) > 0)
        r = -EAGAIN;
    make_idle(tenure, false);
    if (r == CEPH_BLOCKLISTED)
        tenure->link->is_blocklisted = true;
    return r;
}

void ceph_tenure_end(struct ceph_tenure **pointer)
{
    struct ceph_tenure *tenure = *pointer;

    *pointer = NULL;
    if (!tenure)
        return;
    bool is_last = make_busy(tenure) == 1;
    if (is_last)
        let_go(tenure);
    make_idle(tenure, true);
    if (!is_last)
        return;
    ceph_link_put(&tenure->link);
    free(tenure);
}
