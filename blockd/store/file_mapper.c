#include <errno.h>
#include <poll.h>

#include "blockd/store/file_store.h"
#include "common/pages.h"

struct file_mapper {
    pthread_t thread;
    struct mailbox mailbox;
    struct letter stop_letter;
    bool stopping;
};

/* Returns where the extent at `start` ends. Data grows to whole pages, so that extents stay aligned
 * to the volume's blocks, and are not empty even if a hole is punched between the two seeks. */
static int64_t find_extent(int fd, int64_t start, bool *is_hole)
{
    int64_t data = lseek(fd, start, SEEK_DATA);

    if (data < 0 && errno != ENXIO)
        return -errno;
    int64_t hole_end = data < 0 ? INT64_MAX : data - data % PAGE_BYTES;
    *is_hole = hole_end > start;
    if (*is_hole)
        return hole_end;
    int64_t hole = lseek(fd, data, SEEK_HOLE);
    return hole < 0 ? -errno : roundup(MAX(hole, data + 1), PAGE_BYTES);
}

static int map_extents(struct store_io *io)
{
    int fd = CONTAINER_OF(io->store, struct file_store, store)->fd;
    int64_t start = io->offset, end = io->offset + io->bytes;
    struct store_extent *extents = io->data;
    uint32_t most = io->first_extent_only ? 1 : STORE_MAX_EXTENTS;

    for (io->extent_count = 0; start < end && io->extent_count < most;) {
        struct store_extent *extent = &extents[io->extent_count++];
        int64_t next = find_extent(fd, start, &extent->is_hole);
        if (next < 0)
            return next;
        extent->bytes = MIN(next, end) - start;
        start = next;
    }
    return 0;
}

static void complete_on_worker(struct letter *letter)
{
    struct store_io *io = CONTAINER_OF(letter, struct store_io, letter);

    io->done(io, io->status);
}

static void map_on_thread(struct letter *letter)
{
    struct store_io *io = CONTAINER_OF(letter, struct store_io, letter);

    io->status = map_extents(io);
    mailbox_post(&io->ring->mailbox, letter, complete_on_worker);
}

void file_mapper_submit(struct file_mapper *mapper, struct store_io *io)
{
    mailbox_post(&mapper->mailbox, &io->letter, map_on_thread);
}

static void *mapper_thread(void *argument)
{
    struct file_mapper *mapper = argument;

    pthread_setname_np(pthread_self(), "berth-mapper");
    while (!mapper->stopping) {
        poll(&(struct pollfd){.fd = mapper->mailbox.fd, .events = POLLIN}, 1, -1);
        mailbox_open_all(&mapper->mailbox);
    }
    return NULL;
}

int file_mapper_new(struct file_mapper **out)
{
    struct file_mapper *mapper = calloc(1, sizeof(*mapper));

    if (!mapper)
        return -ENOMEM;
    int r = mailbox_init(&mapper->mailbox);
    if (r == 0)
        r = -pthread_create(&mapper->thread, NULL, mapper_thread, mapper);
    if (r < 0) {
        mailbox_destroy(&mapper->mailbox);
        free(mapper);
        return r;
    }
    *out = mapper;
    return 0;
}

static void begin_stopping(struct letter *letter)
{
    CONTAINER_OF(letter, struct file_mapper, stop_letter)->stopping = true;
}

void file_mapper_free(struct file_mapper *mapper)
{
    if (!mapper)
        return;
    mailbox_post(&mapper->mailbox, &mapper->stop_letter, begin_stopping);
    pthread_join(mapper->thread, NULL);
    mailbox_destroy(&mapper->mailbox);
    free(mapper);
}
