#include "cli/image/blocks.h"

#include <blkid/blkid.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/units.h"

enum {
    SAMPLE_BYTES = MIB,
    MBR_PARTITIONS = 4,
};

/* libblkid ignores a GPT that is larger than its disk, and a pipe's size is unknown. */
#define SAMPLE_DISK_BYTES (1024 * TIB)

struct findings {
    bool has_gpt;
    unsigned partition_count;        /* of an MBR */
    uint64_t starts[MBR_PARTITIONS]; /* in blocks */
    char type[32];                   /* of a filesystem or the like, or empty */
    uint64_t block_bytes;            /* that filesystem's block size, or 0 */
};

/* libblkid reads only files. Returns a file in memory that starts with the disk's bytes from
 * `offset` on. */
static int take_sample(const struct source *source, uint64_t offset, struct error *error)
{
    static uint8_t sample[SAMPLE_BYTES];
    int r = source_peek(source, sample, sizeof(sample), offset, error);

    if (r < 0)
        return r;
    AUTO(close_fd) int fd = memfd_create("sample", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, SAMPLE_DISK_BYTES) < 0 ||
        write(fd, sample, sizeof(sample)) != sizeof(sample))
        return error_set(error, -EIO, "cannot examine %s: %m", source->name);
    return move_fd(&fd);
}

static void note_partitions(blkid_probe probe, struct findings *found)
{
    blkid_probe_filter_partitions_type(probe, BLKID_FLTR_ONLYIN, (char *[]){"gpt", "dos", NULL});
    blkid_partlist list = blkid_probe_get_partitions(probe);
    blkid_parttable table = list ? blkid_partlist_get_table(list) : NULL;

    if (!table)
        return;
    found->has_gpt = strcmp(blkid_parttable_get_type(table), "gpt") == 0;
    found->partition_count =
        found->has_gpt ? 0 : MIN(blkid_partlist_numof_partitions(list), MBR_PARTITIONS);
    for (unsigned i = 0; i < found->partition_count; i++)
        found->starts[i] = blkid_partition_get_start(blkid_partlist_get_partition(list, i));
}

static void note_superblock(blkid_probe probe, struct findings *found)
{
    const char *value;

    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE);
    if (blkid_do_probe(probe) != 0 || blkid_probe_lookup_value(probe, "TYPE", &value, NULL) < 0)
        return;
    snprintf(found->type, sizeof(found->type), "%s", value);
    if (blkid_probe_lookup_value(probe, "BLOCK_SIZE", &value, NULL) == 0)
        parse_count(value, 0, UINT32_MAX, &found->block_bytes);
}

static void free_probe(blkid_probe *probe)
{
    blkid_free_probe(*probe);
}

/* Finds what a device with this block size would show from `offset` on. */
static int examine(const struct source *source, uint64_t offset, unsigned block_bytes,
                   struct findings *found, struct error *error)
{
    AUTO(close_fd) int fd = take_sample(source, offset, error);
    AUTO(free_probe) blkid_probe probe = blkid_new_probe();

    *found = (struct findings){0};
    if (fd < 0)
        return fd;
    if (!probe || blkid_probe_set_device(probe, fd, 0, 0) < 0 ||
        blkid_probe_set_sectorsize(probe, block_bytes) < 0)
        return error_set(error, -EIO, "cannot examine %s: %m", source->name);
    note_superblock(probe, found);
    note_partitions(probe, found);
    return 0;
}

/* An MBR does not say which block size it counts in. Returns how many of its partitions hold
 * something recognisable if the size is `block_bytes`. */
static int count_filled(const struct source *source, const struct findings *disk,
                        unsigned block_bytes, struct error *error)
{
    int count = 0;

    for (unsigned i = 0; i < disk->partition_count; i++) {
        struct findings partition;
        int r = examine(source, disk->starts[i] * block_bytes, block_bytes, &partition, error);
        if (r < 0)
            return r;
        count += *partition.type != '\0';
    }
    return count;
}

static int judge_mbr(const struct source *source, const struct findings *disk,
                     struct block_need *need, struct error *error)
{
    int small = count_filled(source, disk, SMALL_BLOCK_BYTES, error);
    int large = small < 0 ? small : count_filled(source, disk, LARGE_BLOCK_BYTES, error);

    *need = (struct block_need){large > small ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES,
                                .cause = "an MBR"};
    return MIN(large, 0);
}

/* libblkid reports small blocks for squashfs, but Linux mounts it on a device with any block
 * size. */
static void judge_superblock(const struct findings *disk, struct block_need *need)
{
    if (!*disk->type || disk->block_bytes >= LARGE_BLOCK_BYTES ||
        strcmp(disk->type, "squashfs") == 0)
        return;
    *need = (struct block_need){SMALL_BLOCK_BYTES, .is_guess = !disk->block_bytes};
    snprintf(need->cause, sizeof(need->cause), "%s", disk->type);
}

int blocks_find_need(const struct source *source, struct block_need *need, struct error *error)
{
    struct findings small, large;
    int r = examine(source, 0, SMALL_BLOCK_BYTES, &small, error)
                ?: examine(source, 0, LARGE_BLOCK_BYTES, &large, error);

    *need = (struct block_need){0};
    if (r < 0 || (small.has_gpt && large.has_gpt))
        return r;
    if (small.has_gpt || large.has_gpt)
        *need = (struct block_need){small.has_gpt ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES,
                                    .cause = "a GPT"};
    else if (small.partition_count)
        return judge_mbr(source, &small, need, error);
    else
        judge_superblock(&small, need);
    return 0;
}
