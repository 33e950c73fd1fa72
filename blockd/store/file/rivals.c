#include "blockd/store/file/rivals.h"

#include "common/lock.h"
#include "common/os/pages.h"

void file_rivals_init(struct file_rivals *rivals)
{
    rivals->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&rivals->writes);
}

static bool starts_before_end_of(const struct store_io *a, const struct store_io *b)
{
    return a->offset / PAGE_BYTES < howmany(b->offset + b->bytes, PAGE_BYTES);
}

bool file_rivals_enter(struct file_rivals *rivals, struct store_io *io)
{
    LOCKED(&rivals->lock);

    if (list_is_empty(&io->rival_link))
        list_append(&rivals->writes, &io->rival_link);
    list_for_each (struct store_io, earlier, &rivals->writes, rival_link) {
        if (earlier == io)
            break;
        if (starts_before_end_of(earlier, io) && starts_before_end_of(io, earlier))
            return true;
    }
    return false;
}

void file_rivals_leave(struct file_rivals *rivals, struct store_io *io)
{
    LOCKED(&rivals->lock);

    list_remove(&io->rival_link);
}
