/* Makes an empty pool. */
#include <sys/mman.h>

#include "blockd/store/disk/engine/open/opening.h"
#include "common/os/pages.h"

enum {
    ZEROS_BYTES = MIB,
    BYTES_PER_JOURNAL_BYTE = 256,
    SMALLEST_JOURNAL_BLOCKS = 512,
};

static int set_layout(struct disk *disk, const struct disk_format_options *options,
                      struct error *error)
{
    char has[SIZE_TEXT_SIZE], needs[SIZE_TEXT_SIZE];
    struct device_size size;
    int r = device_measure(&disk->device, &size);

    if (r < 0)
        return error_set(error, r, "cannot find its size: %s", strerror(-r));
    if (size.bytes < DISK_MIN_BYTES)
        return error_set(error, -ENOSPC, "it has %s, and a pool needs at least %s",
                         format_size(has, size.bytes), format_size(needs, DISK_MIN_BYTES));
    uint64_t blocks = size.bytes / BYTES_PER_JOURNAL_BYTE / BLOCK_BYTES;
    disk->journal.block_count =
        options->journal_blocks ?: MIN(MAX(blocks, SMALLEST_JOURNAL_BLOCKS), JOURNAL_MAX_BLOCKS);
    disk->space.first = first_cluster(disk->journal.block_count);
    disk->device_bytes = size.bytes;
    assert(disk->journal.block_count >= JOURNAL_MIN_BLOCKS &&
           disk->journal.block_count <= JOURNAL_MAX_BLOCKS &&
           disk->space.first < cluster_end_for(size.bytes));

    random_bytes(disk->uuid, UUID_BYTES);
    disk->uuid[6] = (disk->uuid[6] & 0x0f) | 0x40; /* the version and variant of a random UUID */
    disk->uuid[8] = (disk->uuid[8] & 0x3f) | 0x80;
    return 0;
}

/* The zeros remove an earlier pool's superblocks before they reach its journals. Under a file, they
 * also take the space that the journals need. */
static int write_pool(struct disk *disk, struct ring *ring, uint8_t *buffer)
{
    uint64_t end = disk->space.first * DISK_CLUSTER_BYTES;
    int r = 0;

    memset(buffer, 0, ZEROS_BYTES);
    for (uint64_t offset = 0; r == 0 && offset < end; offset += ZEROS_BYTES)
        r = transfer_run(disk, ring,
                         metadata_transfer(TRANSFER_DURABLE_WRITE, buffer, offset,
                                           MIN(end - offset, ZEROS_BYTES)));
    return r ?: checkpoint_run(disk, ring);
}

static int approve_and_write(struct disk *disk, const struct disk_format_options *options,
                             struct ring *ring, uint8_t *buffer, struct error *error)
{
    int r = find_any_superblock(disk, ring, buffer);

    if (r < 0)
        return error_set(error, r, "cannot read it: %s", strerror(-r));
    r = options->approve ? options->approve(disk->device.plain_fd, r, options->context, error) : 0;
    if (r < 0)
        return r;
    r = write_pool(disk, ring, buffer);
    return r < 0 ? error_set(error, r, "cannot write to it: %s", strerror(-r)) : 0;
}

static int format_with_ring(struct disk *disk, const struct disk_format_options *options,
                            struct error *error)
{
    struct ring ring;
    int r = blocking_ring_init(&ring);

    if (r < 0)
        return error_set(error, r, "cannot set up io_uring: %s", strerror(-r));
    uint8_t *buffer = pages_map(ZEROS_BYTES);
    r = buffer ? approve_and_write(disk, options, &ring, buffer, error)
               : error_set(error, -ENOMEM, "out of memory");
    if (buffer)
        munmap(buffer, ZEROS_BYTES);
    ring_destroy(&ring);
    return r;
}

int disk_format(const char *path, const struct disk_format_options *options, struct error *error)
{
    struct disk *disk = NULL;
    int r = disk_new(path, true, &disk, error);

    if (r != 0)
        return r;
    r = set_layout(disk, options, error) ?: format_with_ring(disk, options, error);
    disk_close(disk);
    return r;
}
