/* What happens to a pool whose metadata is damaged beyond what its second copies can mend. */
#include <stdio.h>

#include "tests/disk/sample.h"

#define FAR (2 * DISK_LOST_UNIT_BYTES)

static const uint8_t zeros[BLOCK_BYTES];

/* "volume" and its "snapshot" have two leaves, and "other" has nothing in common with them. Returns
 * the page of their second leaf. */
static uint64_t store_three_objects(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           disk_create(sample.disk, "other", GIB, false) == 0);
    EXPECT(sample_write("volume", 0, 4096, 1) == 0 && sample_write("volume", FAR, 4096, 2) == 0);
    EXPECT(sample_write("other", FAR, 4096, 3) == 0 && sample_share("volume", "snapshot") == 0);
    sample_close();
    EXPECT(sample_open(DISK_SERVE) == 0 && !*sample.findings);
    return tree_find(directory_find(&sample.disk->directory, "volume"), FAR / DISK_CLUSTER_BYTES)
        .leaf->page;
}

static void erase_page(uint64_t page)
{
    for (unsigned copy = 0; copy < COPIES; copy++)
        drive_replace_block(page_offset(page, copy) / BLOCK_BYTES, zeros);
}

static void expect_only_other_works(void)
{
    EXPECT(strstr(sample.findings, "volume is damaged") &&
           strstr(sample.findings, "snapshot is damaged"));
    EXPECT(sample_read("volume", FAR, 4096) == STORE_DAMAGED &&
           sample_read("snapshot", 0, 4096) == STORE_DAMAGED);
    EXPECT(sample_share("volume", "clone") == STORE_DAMAGED);
    EXPECT(disk_create(sample.disk, "volume", 2 * GIB, false) == STORE_DAMAGED);
    EXPECT(sample_read("other", FAR, 4096) == 3 && sample_write("other", 0, 4096, 4) == 0);
}

static void a_lost_leaf_fails_only_the_objects_that_have_it(void)
{
    uint64_t page = store_three_objects();

    sample_close();
    erase_page(page);
    for (int start = 0; start < 2; start++) {
        EXPECT(sample_open(DISK_SERVE) == 0);
        expect_only_other_works();
        sample_crash();
    }
    EXPECT(sample_open(DISK_INSPECT) == 0 && sample_read("volume", 0, 4096) == 1);
    EXPECT(sample_read("volume", FAR, 4096) == STORE_DAMAGED);
    EXPECT(sample_run("volume", (struct store_io){STORE_MAP, 4096, .offset = FAR}) ==
           STORE_DAMAGED);
    EXPECT(disk_find_changes(sample.disk, "volume", NULL, FAR, &(struct disk_range){0}, 1) ==
           STORE_DAMAGED);
    sample_close();
    EXPECT(sample_open(DISK_SERVE) == 0 && disk_delete(sample.disk, "volume") == 0 &&
           disk_delete(sample.disk, "snapshot") == 0);
    sample_close();
    EXPECT(sample_open(DISK_INSPECT) == 0 && !*sample.findings);
}

/* As when the disk has acknowledged a write, and has not done it or has done it elsewhere. */
static void another_sound_page_is_not_taken_for_the_right_one(void)
{
    uint64_t page = store_three_objects();
    uint64_t other =
        tree_find(directory_find(&sample.disk->directory, "other"), FAR / DISK_CLUSTER_BYTES)
            .leaf->page;

    sample_close();
    for (unsigned copy = 0; copy < COPIES; copy++)
        drive_replace_block(page_offset(page, copy) / BLOCK_BYTES, drive_block(other));
    EXPECT(sample_open(DISK_SERVE) == 0);
    expect_only_other_works();
}

static void a_page_that_cannot_be_read_is_given_up_only_on_request(void)
{
    uint64_t page = store_three_objects();

    sample_close();
    drive.unreadable[0] = page;
    drive.unreadable[1] = page + FRAME_PAGES;
    EXPECT(sample_open(DISK_SERVE) == -EIO && strstr(sample.error.text, "--repair"));
    drive.unreadable[1] = 0;
    EXPECT(sample_open(DISK_SERVE) == 0 && sample_read("volume", FAR, 4096) == 2);
    sample_close();
    drive.unreadable[0] = page;
    drive.unreadable[1] = page + FRAME_PAGES;
    EXPECT(sample_open(DISK_REPAIR) == 0);
    sample_close();
    EXPECT(sample_open(DISK_SERVE) == 0);
    drive.unreadable[0] = drive.unreadable[1] = 0;
    expect_only_other_works();
}

static void a_damaged_second_copy_is_reported_and_mended(void)
{
    uint64_t page = store_three_objects();

    sample_close();
    drive_replace_block(page + FRAME_PAGES, zeros);
    drive_replace_block(superblock_offset(1) / BLOCK_BYTES, zeros);
    for (enum disk_mode mode = DISK_INSPECT; mode >= DISK_REPAIR; mode--) {
        EXPECT(sample_open(mode) == 0 &&
               strstr(sample.findings, "one of the two copies of the page"));
        EXPECT(strstr(sample.findings, "one of the two superblocks"));
        sample_close();
    }
    EXPECT(sample_open(DISK_INSPECT) == 0 && !*sample.findings);
}

static void a_lost_directory_page_leaves_no_object_that_reads_as_zeros(void)
{
    char name[DISK_NAME_SIZE];

    store_three_objects();
    uint64_t page = sample.disk->directory.pages[0]->page;
    EXPECT(disk_create(sample.disk, "young", MIB, false) == 0 &&
           sample_write("young", 0, 512, 5) == 0);
    EXPECT(sample_write("other", 0, 512, 6) == 0 &&
           disk_create(sample.disk, "other", 2 * GIB, false) == 0);
    EXPECT(sample_share("volume", "clone") == 0);
    for (int i = 0; i < PAGE_OBJECTS; i++) {
        snprintf(name, sizeof(name), "filler%d", i);
        EXPECT(disk_create(sample.disk, name, MIB, false) == 0);
    }
    sample_crash();
    erase_page(page);
    for (int start = 0; start < 2; start++) {
        EXPECT(sample_open(DISK_SERVE) == 0 && sample_read("young", 0, 512) == 5);
        EXPECT(sample_read("volume", 0, 512) == -ENOENT && sample_read(name, 0, 512) == 0);
        EXPECT(sample_read("other", 0, 512) == STORE_DAMAGED &&
               sample_read("clone", 0, 512) == STORE_DAMAGED);
        sample_close();
    }
}

static void erase_journal_block(uint64_t sequence, unsigned copy)
{
    drive_replace_block(journal_offset(SAMPLE_JOURNAL_BLOCKS, sequence, copy) / BLOCK_BYTES, zeros);
}

static void a_gap_in_the_journal_is_not_taken_for_its_end(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0);
    for (int i = 1; i <= 3; i++)
        EXPECT(sample_write("volume", i * FAR, 4096, i) == 0);
    sample_crash();
    erase_journal_block(2, 0);
    erase_journal_block(3, 1);
    EXPECT(sample_open(DISK_INSPECT) == 0 && strstr(sample.findings, "copies of the journal"));
    EXPECT(sample_read("volume", 2 * FAR, 4096) == 2 && sample_read("volume", 3 * FAR, 4096) == 3);
    sample_close();
    erase_journal_block(2, 1);
    for (enum disk_mode mode = DISK_SERVE; mode < DISK_SALVAGE; mode++)
        EXPECT(sample_open(mode) == -EUCLEAN &&
               strstr(sample.error.text, "block 2 of its journal is damaged"));
    EXPECT(sample_open(DISK_SALVAGE) == 0 && sample_read("volume", FAR, 4096) == 1);
    EXPECT(strstr(sample.findings, "all later changes are lost"));
}

static void an_earlier_pools_records_are_not_replayed(void)
{
    uint8_t old_block[BLOCK_BYTES];

    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0);
    sample_crash();
    memcpy(old_block, drive_block(JOURNAL_FIRST_BLOCK), BLOCK_BYTES);
    EXPECT(header_is_sound((void *)old_block, MAGIC_JOURNAL, NULL, BLOCK_BYTES));
    sample_format();
    sample_close();
    drive_replace_block(JOURNAL_FIRST_BLOCK, old_block);
    EXPECT(sample_open(DISK_SERVE) == 0 && sample_read("volume", 0, 512) == -ENOENT);
}

static void a_newer_format_is_refused(void)
{
    uint8_t block[BLOCK_BYTES];
    struct stored_superblock *superblock = (void *)block;

    sample_close();
    memcpy(block, drive_block(0), BLOCK_BYTES);
    superblock->version = htole32(FORMAT_VERSION + 1);
    drive_replace_block(0, block);
    EXPECT(sample_open(DISK_INSPECT) == 0 && strstr(sample.findings, "superblocks is damaged"));
    sample_close();
    header_seal(&superblock->header, MAGIC_SUPERBLOCK, (uint8_t[UUID_BYTES]){0}, BLOCK_BYTES, 0, 9);
    drive_replace_block(0, block);
    EXPECT(sample_open(DISK_SERVE) == -ENOTSUP && strstr(sample.error.text, "has format 2"));
    EXPECT(memcmp(drive_block(0), block, BLOCK_BYTES) == 0 &&
           !strstr(sample.error.text, "damaged"));
    superblock->header.generation++;
    for (unsigned copy = 0; copy < COPIES; copy++)
        drive_replace_block(superblock_offset(copy) / BLOCK_BYTES, block);
    EXPECT(sample_open(DISK_SERVE) == -ENOTSUP && strstr(sample.error.text, "has format 2") &&
           strstr(sample.error.text, "damaged"));
}

static void a_device_that_is_cut_short_or_blank_is_refused(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           sample_write("volume", 0, 512, 1) == 0);
    sample_close();
    drive.bytes -= MIB;
    EXPECT(sample_open(DISK_SERVE) == -EUCLEAN && strstr(sample.error.text, "cut short"));
    EXPECT(sample_open(DISK_SALVAGE) == 0 && sample_read("volume", 0, 512) == 1);
    sample_close();
    drive.bytes += MIB;
    erase_page(cluster_end_for(drive.bytes) * CLUSTER_BLOCKS);
    EXPECT(sample_open(DISK_REPAIR) == -EUCLEAN && strstr(sample.error.text, "extended again"));
    drive_reset((struct drive){DISK_MIN_BYTES, 512, .is_direct = true});
    EXPECT(sample_open(DISK_SERVE) == -EMEDIUMTYPE);
}

/* The expected value is from a bitwise implementation of RFC 3720's CRC32C. */
static void the_checksum_is_crc32c(void)
{
    struct stored_header header;

    header_seal(&header, MAGIC_MAP, (const uint8_t *)"0123456789abcdef", sizeof(header), 1, 2);
    EXPECT(le32toh(header.checksum) == 0x1bb13350);
}

int main(void)
{
    static const struct scenario scenarios[] = {
        SCENARIO(a_lost_leaf_fails_only_the_objects_that_have_it),
        SCENARIO(another_sound_page_is_not_taken_for_the_right_one),
        SCENARIO(a_page_that_cannot_be_read_is_given_up_only_on_request),
        SCENARIO(a_damaged_second_copy_is_reported_and_mended),
        SCENARIO(a_lost_directory_page_leaves_no_object_that_reads_as_zeros),
        SCENARIO(a_gap_in_the_journal_is_not_taken_for_its_end),
        SCENARIO(an_earlier_pools_records_are_not_replayed),
        SCENARIO(a_newer_format_is_refused),
        SCENARIO(a_device_that_is_cut_short_or_blank_is_refused),
        SCENARIO(the_checksum_is_crc32c),
    };

    return run_scenarios(scenarios, ARRAY_COUNT(scenarios));
}
