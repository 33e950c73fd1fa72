/* While a thick volume is copied, it shares its blocks with a reflink, so its writes need new
 * space. That space is taken out of what the pool reports as free, and so nothing else is given it.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "blockd/store/file/pool.h"
#include "blockd/store/guard/guard.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/text.h"

struct promise {
    struct list link;
    char target_id[ID_SIZE], source_id[ID_SIZE];
    struct space_account *account;
    uint64_t bytes, made_at_ns;
};

static bool has_promise(struct file_pool *files, const char *target_id)
{
    LOCKED(&files->promises_lock);

    list_for_each (struct promise, promise, &files->promises, link) {
        if (strcmp(promise->target_id, target_id) == 0)
            return true;
    }
    return false;
}

static int add(struct file_pool *files, const struct copy_request *request,
               struct space_account **account, uint64_t bytes)
{
    struct promise *promise = malloc(sizeof(*promise));
    LOCKED(&files->promises_lock);

    if (!promise)
        return -ENOMEM;
    *promise = (struct promise){.account = *account, .bytes = bytes, .made_at_ns = monotonic_ns()};
    *account = NULL;
    TEXT_SET(promise->target_id, request->target.id);
    TEXT_SET(promise->source_id, request->source.id);
    list_append(&files->promises, &promise->link);
    files->promised_bytes += bytes;
    space_account_add_unlisted(promise->account, bytes);
    return 0;
}

int file_promise(struct file_pool *files, const struct copy_request *request, int fd)
{
    AUTO(space_account_close) struct space_account *account = NULL;
    struct stat status;

    if (has_promise(files, request->target.id))
        return 0;
    if (fstat(fd, &status) < 0)
        return -errno;
    int r = space_account_open(files->pool.guard, request->tenant_id, &account);
    const struct space_claim claim = {account, CLAIM_RESERVATION, status.st_blocks * S_BLKSIZE};
    r = r ?: space_claim_take(&claim);
    if (r < 0)
        return r;
    r = add(files, request, &account, claim.bytes);
    space_claim_end(&claim);
    return r;
}

static void lower_locked(struct file_pool *files, struct promise *promise, uint64_t bytes)
{
    uint64_t kept_bytes = promise->bytes - MIN(bytes, promise->bytes);

    promise->bytes -= kept_bytes;
    files->promised_bytes -= kept_bytes;
    space_account_add_unlisted(promise->account, -(int64_t)kept_bytes);
}

/* Advances `id` to the next source that has a promise. */
static bool find_next_source(struct file_pool *files, char id[ID_SIZE])
{
    const char *next = NULL;
    LOCKED(&files->promises_lock);

    list_for_each (struct promise, promise, &files->promises, link) {
        if (strcmp(promise->source_id, id) > 0 && (!next || strcmp(promise->source_id, next) < 0))
            next = promise->source_id;
    }
    if (next)
        memcpy(id, next, ID_SIZE);
    return next;
}

/* A promise that is newer than the count may be for blocks that it has missed. */
static void lower_all(struct file_pool *files, const char *source_id, uint64_t bytes,
                      uint64_t counted_at_ns)
{
    LOCKED(&files->promises_lock);

    list_for_each (struct promise, promise, &files->promises, link) {
        if (strcmp(promise->source_id, source_id) == 0 && promise->made_at_ns < counted_at_ns)
            lower_locked(files, promise, bytes);
    }
}

void file_settle_promises(struct pool *pool)
{
    struct file_pool *files = file_pool_of(pool);
    char id[ID_SIZE] = "";

    while (find_next_source(files, id)) {
        AUTO(close_fd) int fd = openat(files->directory_fd, id, O_RDONLY | O_CLOEXEC);
        uint64_t now_ns = monotonic_ns();
        int64_t shared_bytes = file_count_shared(fd);

        if (shared_bytes >= 0)
            lower_all(files, id, shared_bytes, now_ns);
    }
}

void file_end_promise(struct file_pool *files, const char *target_id)
{
    LOCKED(&files->promises_lock);

    list_for_each (struct promise, promise, &files->promises, link) {
        if (target_id && strcmp(promise->target_id, target_id) != 0)
            continue;
        list_remove(&promise->link);
        lower_locked(files, promise, 0);
        space_account_close(&promise->account);
        free(promise);
    }
}
