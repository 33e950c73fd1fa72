/* Chooses between the two superblocks, and checks that the device is still the one that they
 * describe. */
#include <inttypes.h>

#include "blockd/store/disk/engine/end_mark.h"
#include "blockd/store/disk/engine/open/opening.h"

static struct stored_superblock *copy_in(uint8_t *buffer, unsigned copy)
{
    return (void *)(buffer + copy * SUPERBLOCK_BYTES);
}

static bool has_magic(const struct stored_superblock *superblock)
{
    return memcmp(superblock->header.magic, MAGIC_SUPERBLOCK, sizeof(superblock->header.magic)) ==
           0;
}

/* A copy that cannot be read is left as zeros. Returns the failure of such a read. */
static int read_both(struct disk *disk, struct ring *ring, uint8_t *buffer)
{
    int failure = 0;

    for (unsigned copy = 0; copy < COPIES; copy++) {
        int r = transfer_run(disk, ring,
                             metadata_transfer(TRANSFER_READ, copy_in(buffer, copy),
                                               superblock_offset(copy), SUPERBLOCK_BYTES));
        if (r < 0 && r != STORE_DAMAGED) {
            memset(copy_in(buffer, copy), 0, SUPERBLOCK_BYTES);
            failure = r;
        }
    }
    return failure;
}

int find_any_superblock(struct disk *disk, struct ring *ring,
                        uint8_t buffer[COPIES * SUPERBLOCK_BYTES])
{
    int r = read_both(disk, ring, buffer);

    return has_magic(copy_in(buffer, 0)) || has_magic(copy_in(buffer, 1)) ? 1 : r;
}

static bool is_sound(const struct stored_superblock *superblock)
{
    return header_is_sound(&superblock->header, MAGIC_SUPERBLOCK, NULL, SUPERBLOCK_BYTES) &&
           le32toh(superblock->header.length) >= sizeof(*superblock);
}

static bool is_plausible(const struct stored_superblock *superblock)
{
    uint32_t journal_blocks = le32toh(superblock->journal_blocks);
    size_t pointer_bytes = le32toh(superblock->header.length) - sizeof(*superblock);

    return le32toh(superblock->version) == FORMAT_VERSION && journal_blocks >= JOURNAL_MIN_BLOCKS &&
           journal_blocks <= JOURNAL_MAX_BLOCKS &&
           first_cluster(journal_blocks) < le64toh(superblock->cluster_end) &&
           pointer_bytes % sizeof(struct stored_pointer) == 0 &&
           pointer_bytes / sizeof(struct stored_pointer) <= DIRECTORY_PAGES &&
           le64toh(superblock->header.generation) < INT64_MAX &&
           le64toh(superblock->journal_start) < INT64_MAX;
}

/* A later format may compute its checksum in another way, so its version also counts without one.
 */
static int refuse_newer(struct opening *opening, bool has_sound_copy)
{
    for (unsigned copy = 0; copy < COPIES; copy++) {
        const struct stored_superblock *superblock = copy_in(opening->buffer, copy);
        uint32_t version = le32toh(superblock->version);

        if (has_magic(superblock) && version > FORMAT_VERSION &&
            (is_sound(superblock) || !has_sound_copy))
            return error_set(
                opening->error, -ENOTSUP,
                "it has format %" PRIu32 ", and this Berth reads up to %d; install a newer one%s",
                version, FORMAT_VERSION,
                has_sound_copy
                    ? ""
                    : ". If no newer Berth has used it, both of its superblocks are damaged");
    }
    return 0;
}

/* `opening->error` says what is wrong. */
static int refuse_unless_salvaging(struct opening *opening)
{
    if (opening->options->mode != DISK_SALVAGE)
        return -EUCLEAN;
    opening_report(opening, "%s", opening->error->text);
    return 0;
}

/* mkfs may leave the second superblock. Mending the first would then destroy the new filesystem. */
static int refuse_reused_device(struct opening *opening)
{
    struct error found;

    opening_report(opening, "one of the two superblocks is damaged");
    if (device_find_signature(&opening->disk->device, &found) <= 0)
        return 0;
    error_format(opening->error, "it has %s, which has been written over a disk pool", found.text);
    return refuse_unless_salvaging(opening);
}

static int choose(struct opening *opening, unsigned *chosen)
{
    const struct stored_superblock *first = copy_in(opening->buffer, 0),
                                   *second = copy_in(opening->buffer, 1);
    int failure = read_both(opening->disk, &opening->ring, opening->buffer);
    bool has_first = is_sound(first), has_second = is_sound(second);

    if (failure && !has_first && !has_second)
        return error_set(opening->error, failure, "cannot read it: %s", strerror(-failure));
    if (!has_magic(first) && !has_magic(second))
        return error_set(opening->error, -EMEDIUMTYPE, "it is not a disk pool");
    int r = refuse_newer(opening, has_first || has_second);
    if (r < 0)
        return r;
    has_first = has_first && is_plausible(first);
    has_second = has_second && is_plausible(second);
    if (!has_first && !has_second)
        return error_set(opening->error, -EUCLEAN, "both of its superblocks are damaged");
    if (has_first && has_second && memcmp(first->header.uuid, second->header.uuid, UUID_BYTES) != 0)
        return error_set(opening->error, -EUCLEAN, "its two superblocks belong to different pools");
    /* The first is always written first, so it is never the older one. */
    *chosen = !has_first;
    return has_first != has_second ? refuse_reused_device(opening) : 0;
}

static int check_end_mark(struct opening *opening)
{
    struct disk *disk = opening->disk;
    bool is_sound[COPIES];
    int failure = 0;

    for (unsigned copy = 0; copy < COPIES; copy++) {
        void *block = opening_block(opening, 0, copy);
        int r =
            transfer_run(disk, &opening->ring,
                         metadata_transfer(TRANSFER_READ, block,
                                           end_mark_offset(disk->marked_end, copy), BLOCK_BYTES));

        is_sound[copy] = r == 0 && end_mark_is_sound(disk, disk->marked_end, block);
        failure = failure ?: r;
    }
    if (is_sound[0] != is_sound[1]) {
        opening_report(opening, "one of the two end marks is damaged");
        /* If this fails, the mark still has its good copy. */
        opening_mend(opening, opening_block(opening, 0, is_sound[1]),
                     end_mark_offset(disk->marked_end, is_sound[0]), BLOCK_BYTES);
    }
    if (is_sound[0] || is_sound[1])
        return 0;
    if (failure && opening->options->mode != DISK_SALVAGE)
        return error_set(opening->error, failure, "cannot read its end: %s", strerror(-failure));
    error_format(opening->error,
                 "its end is missing, as if it had been cut short and extended again");
    return refuse_unless_salvaging(opening);
}

static int take_layout(struct opening *opening)
{
    const struct stored_superblock *superblock = opening->superblock;
    struct disk *disk = opening->disk;
    char now[SIZE_TEXT_SIZE];

    memcpy(disk->uuid, superblock->header.uuid, UUID_BYTES);
    disk->checkpoint.generation = le64toh(superblock->header.generation) + 1;
    disk->journal.block_count = le32toh(superblock->journal_blocks);
    disk->journal.start = le64toh(superblock->journal_start);
    disk->space.first = first_cluster(disk->journal.block_count);
    int r = disk_measure_device(disk);
    if (r < 0)
        return error_set(opening->error, r, "cannot take in its size: %s", strerror(-r));
    uint64_t stored_end = le64toh(superblock->cluster_end);
    disk->marked_end = MIN(stored_end, cluster_end_for(disk->device_bytes));
    if (space_grow(&disk->space, disk->marked_end) < 0)
        return error_set(opening->error, -ENOMEM, "out of memory");
    if (disk->marked_end == stored_end)
        return check_end_mark(opening);
    error_format(opening->error, "it has been cut short, to %s",
                 format_size(now, disk->device_bytes));
    return refuse_unless_salvaging(opening);
}

/* The other copy may lead to an older checkpoint, whose pages are about to be reused. */
int load_superblock(struct opening *opening)
{
    unsigned chosen = 0;
    int r = choose(opening, &chosen);

    if (r < 0)
        return r;
    opening->superblock = copy_in(opening->buffer, chosen);
    uint32_t length = le32toh(opening->superblock->header.length);
    r = take_layout(opening);
    if (r < 0 || memcmp(copy_in(opening->buffer, !chosen), opening->superblock, length) == 0)
        return r;
    return opening_mend(opening, opening->superblock, superblock_offset(!chosen),
                        roundup(length, BLOCK_BYTES));
}
