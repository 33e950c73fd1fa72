/* The reader of a disk pool's format. An input is a list of patches to the metadata of a sample
 * pool, which has a checkpoint and a journal. A patch can get a right checksum, so that it reaches
 * the code behind that check. A pool that opens is then used. */
#include "tests/disk/sample.h"
#include "tests/fuzz/fuzz.h"

enum {
    METADATA_BLOCKS_MAX = 64,
    OBJECTS_TO_USE = 8,
    FIXES_CHECKSUM = 1,
    IN_BOTH_COPIES = 2,
};

static struct metadata {
    uint64_t blocks[COPIES];
    uint8_t bytes[BLOCK_BYTES];
} metadata[METADATA_BLOCKS_MAX];
static size_t metadata_count;

static void keep_if_metadata(uint64_t block, uint64_t second_block)
{
    if (memcmp(drive_block(block), "Berth", strlen("Berth")) != 0)
        return;
    assert(metadata_count < METADATA_BLOCKS_MAX);
    metadata[metadata_count] = (struct metadata){.blocks = {block, second_block}};
    memcpy(metadata[metadata_count++].bytes, drive_block(block), BLOCK_BYTES);
}

static void write_scattered(const char *name, uint64_t within)
{
    for (uint64_t offset = 0; offset < 8 * GIB; offset = offset * 256 + DISK_CLUSTER_BYTES)
        EXPECT(sample_write(name, offset + within, 4096, 1) == 0);
}

static void *make_sample(UNUSED void *unused)
{
    sample_format();
    EXPECT(disk_create(sample.disk, "volume", 8 * GIB, false) == 0 &&
           disk_create(sample.disk, "thick", MIB, true) == 0);
    write_scattered("volume", 0);
    EXPECT(sample_share("volume", "snapshot") == 0 && sample_write("volume", 4096, 512, 2) == 0);
    sample_close();
    EXPECT(sample_open(DISK_SERVE) == 0 && sample_share("volume", "clone") == 0);
    write_scattered("clone", 8192);
    EXPECT(sample_run("volume", (struct store_io){STORE_ZERO, .bytes = GIB}) == 0);
    EXPECT(sample_write("thick", 0, 512, 3) == 0 &&
           disk_rename(sample.disk, "clone", "snapshot") == 0);
    sample_crash();
    return NULL;
}

void fuzz_set_up(void)
{
    world_run(1, make_sample, NULL);
    keep_if_metadata(0, superblock_offset(1) / BLOCK_BYTES);
    for (uint64_t block = JOURNAL_FIRST_BLOCK; block < JOURNAL_FIRST_BLOCK + SAMPLE_JOURNAL_BLOCKS;
         block++)
        keep_if_metadata(block, block + SAMPLE_JOURNAL_BLOCKS);
    for (uint64_t block = first_cluster(SAMPLE_JOURNAL_BLOCKS) * CLUSTER_BLOCKS;
         block < drive.bytes / BLOCK_BYTES; block++) {
        if (block % CLUSTER_BLOCKS < FRAME_PAGES)
            keep_if_metadata(block, block + FRAME_PAGES);
    }
}

static void apply_patch(struct input *input)
{
    struct PACKED {
        uint8_t block;
        uint16_t offset;
        uint8_t flags, count;
    } patch;
    uint8_t bytes[BLOCK_BYTES + UINT8_MAX];
    struct stored_header *header = (void *)bytes;

    input_take(input, &patch, sizeof(patch));
    const uint64_t *blocks = metadata[patch.block % metadata_count].blocks;
    memcpy(bytes, drive_block(blocks[0]), BLOCK_BYTES);
    input_take(input, bytes + patch.offset % BLOCK_BYTES, patch.count);
    const struct stored_header old = *header;
    if (patch.flags & FIXES_CHECKSUM &&
        le32toh(old.length) - sizeof(old) <= BLOCK_BYTES - sizeof(old))
        header_seal(header, old.magic, old.uuid, le32toh(old.length), le64toh(old.place),
                    le64toh(old.generation));
    for (unsigned copy = 0; copy < (patch.flags & IN_BOTH_COPIES ? COPIES : 1); copy++)
        drive_replace_block(blocks[copy], bytes);
}

/* Any of this may fail, but none of it may crash or hang. */
static void use_object(const struct disk_object *object, const char *other)
{
    struct disk_range ranges[8];

    disk_measure(sample.disk, object->name, &(struct disk_usage){0});
    int count = disk_find_changes(sample.disk, object->name, NULL, 0, ranges, ARRAY_COUNT(ranges));
    for (int i = 0; i < count; i++) {
        sample_read(object->name, ranges[i].offset, 4096);
        sample_write(object->name, ranges[i].offset, 512, 4);
    }
    disk_find_changes(sample.disk, object->name, other, 0, ranges, ARRAY_COUNT(ranges));
    sample_share(object->name, "copy");
    if (!object->size_bytes)
        return;
    sample_run(object->name, (struct store_io){STORE_MAP, .bytes = MIN(object->size_bytes, GIB)});
    sample_run(object->name, (struct store_io){STORE_ZERO, .bytes = MIN(object->size_bytes, GIB)});
}

static void *open_and_use(void *mode)
{
    struct disk_object objects[OBJECTS_TO_USE];

    if (sample_open(*(enum disk_mode *)mode) < 0)
        return NULL;
    size_t count = disk_list(sample.disk, "", objects, OBJECTS_TO_USE);
    for (size_t i = 0; i < count; i++)
        use_object(&objects[i], objects[0].name);
    disk_delete(sample.disk, "snapshot");
    sample_close();
    return NULL;
}

void fuzz_one(unsigned choice, struct input input)
{
    enum disk_mode mode = choice % (DISK_SALVAGE + 1);

    drive_reset((struct drive){DISK_MIN_BYTES, 512, .is_direct = true});
    for (size_t i = 0; i < metadata_count * COPIES; i++)
        drive_replace_block(metadata[i / COPIES].blocks[i % COPIES], metadata[i / COPIES].bytes);
    while (input.count)
        apply_patch(&input);
    world_run(1, open_and_use, &mode);
}
