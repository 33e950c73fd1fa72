/* A file as the source or the target of a copy. Unlike a volume's store it takes no lock, because a
 * source may have readers. Its submit() blocks, which spares the copier a kernel thread's help with
 * each first write. */
#include <fcntl.h>

#include "blockd/store/file/pool.h"
#include "blockd/store/file/store.h"

struct copy_store {
    struct store store;
    int fd;
};

static int fd_of(struct store *store)
{
    return CONTAINER_OF(store, struct copy_store, store)->fd;
}

static int status_of(ssize_t moved, const struct store_io *io, int if_short)
{
    return moved < 0 ? store_device_error(-errno) : moved < io->bytes ? if_short : 0;
}

static int run(int fd, struct store_io *io)
{
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

    switch (io->op) {
    case STORE_READ:
        return status_of(pread(fd, io->data, io->bytes, io->offset), io, STORE_DAMAGED);
    case STORE_WRITE:
        return status_of(pwrite(fd, io->data, io->bytes, io->offset), io, -ENOSPC);
    case STORE_ZERO:
        return fallocate(fd, punch, io->offset, io->bytes) < 0 ? store_device_error(-errno) : 0;
    case STORE_MAP:
        /* If the file has been truncated, its missing end has looked like a hole. */
        return file_map_extents(fd, io, false)
                   ?: file_space_require_length(fd, io->offset + io->bytes);
    default:
        return -EOPNOTSUPP;
    }
}

static void complete(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    io->done(io, io->status);
}

static void submit(struct store *store, struct ring *ring, struct store_io *io)
{
    io->status = run(fd_of(store), io);
    mailbox_post(&ring->mailbox, &io->message, complete);
}

static uint64_t skip_holes(struct store *store, uint64_t offset)
{
    return file_skip_holes(fd_of(store), offset);
}

static int sync_store(struct store *store)
{
    return fsync(fd_of(store)) < 0 ? store_device_error(-errno) : 0;
}

static void close_store(struct store *store)
{
    close(fd_of(store));
    free(CONTAINER_OF(store, struct copy_store, store));
}

int file_copy_store_new(int *fd, struct store **store)
{
    struct copy_store *file = malloc(sizeof(*file));

    if (!file)
        return -ENOMEM;
    *file = (struct copy_store){
        {submit, .sync = sync_store, .close = close_store, .skip_holes = skip_holes}, move_fd(fd)};
    *store = &file->store;
    return 0;
}
