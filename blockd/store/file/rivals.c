#include "blockd/store/file/rivals.h"

#include <unistd.h>

#include "common/lock.h"

void file_rivals_init(struct file_rivals *rivals, uint32_t block_bytes)
{
    *rivals = (struct file_rivals){block_bytes, MAX(block_bytes, (uint32_t)getpagesize()),
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&rivals->writes);
}

static bool starts_before_end_of(const struct store_io *a, const struct store_io *b,
                                 uint32_t page_bytes)
{
    return a->offset / page_bytes < howmany(b->offset + b->bytes, page_bytes);
}

static bool are_rivals(const struct file_rivals *rivals, const struct store_io *a,
                       const struct store_io *b)
{
    return file_rivals_is_cached(rivals, a) != file_rivals_is_cached(rivals, b) &&
           starts_before_end_of(a, b, rivals->page_bytes) &&
           starts_before_end_of(b, a, rivals->page_bytes);
}

bool file_rivals_enter(struct file_rivals *rivals, struct store_io *io)
{
    LOCKED(&rivals->lock);

    if (list_is_empty(&io->rival_link)) {
        list_append(&rivals->writes, &io->rival_link);
        rivals->cached_count += file_rivals_is_cached(rivals, io);
    }
    if (!rivals->cached_count)
        return false;
    list_for_each (struct store_io, earlier, &rivals->writes, rival_link) {
        if (earlier == io)
            break;
        if (are_rivals(rivals, earlier, io))
            return true;
    }
    return false;
}

void file_rivals_leave(struct file_rivals *rivals, struct store_io *io)
{
    LOCKED(&rivals->lock);

    list_remove(&io->rival_link);
    rivals->cached_count -= file_rivals_is_cached(rivals, io);
}
