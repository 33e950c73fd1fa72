/* Damage to metadata that has been durable. */
#include <string.h>

#include "blockd/store/disk/engine/format.h"
#include "tests/disk/trial.h"

static struct {
    uint64_t page;
    uint8_t was[COPIES][BLOCK_BYTES], is[BLOCK_BYTES];
} lost;

static bool is_sound(uint64_t block, const char *magic)
{
    return header_is_sound(drive_block(block), magic, NULL, BLOCK_BYTES);
}

static void rot(uint64_t block)
{
    uint8_t bytes[BLOCK_BYTES];

    memcpy(bytes, drive_block(block), BLOCK_BYTES);
    bytes[random_below(le32toh(((struct stored_header *)bytes)->length))] ^= 1 << random_below(8);
    drive_replace_block(block, bytes);
    totals.rotten_blocks++;
}

static bool is_page(uint64_t block, unsigned copy)
{
    return block % CLUSTER_BLOCKS / FRAME_PAGES == copy &&
           (is_sound(block, MAGIC_MAP) || is_sound(block, MAGIC_DIRECTORY));
}

/* A trial damages only one of the copies, so the other is always left. But a power cut may have
 * torn the other superblock, or may yet tear it if a killed process has left it in the cache. */
void rot_some_blocks(unsigned copy)
{
    uint64_t block = superblock_offset(copy) / BLOCK_BYTES,
             other = superblock_offset(!copy) / BLOCK_BYTES;

    if (!is_sound(other, MAGIC_SUPERBLOCK))
        return;
    uint32_t journal_blocks =
        le32toh(((struct stored_superblock *)drive_block(other))->journal_blocks);
    if (is_sound(block, MAGIC_SUPERBLOCK) && one_in(2) && drive_is_durable(other))
        rot(block);
    for (uint32_t i = 0; i < journal_blocks; i++) {
        block = journal_offset(journal_blocks, i, copy) / BLOCK_BYTES;
        if (is_sound(block, MAGIC_JOURNAL) && one_in(2))
            rot(block);
    }
    for (block = first_cluster(journal_blocks) * CLUSTER_BLOCKS; block < drive.bytes / BLOCK_BYTES;
         block++) {
        if (one_in(4) && is_page(block, copy))
            rot(block);
    }
}

void lose_a_page(void)
{
    unsigned seen = 0;

    for (uint64_t block = 0; block < drive.bytes / BLOCK_BYTES; block++) {
        if (block % CLUSTER_BLOCKS < FRAME_PAGES && is_sound(block, MAGIC_MAP) &&
            is_page(block + FRAME_PAGES, 1) && one_in(++seen))
            lost.page = block;
    }
    memset(lost.is, 0xee, BLOCK_BYTES);
    for (unsigned copy = 0; seen && copy < COPIES; copy++) {
        memcpy(lost.was[copy], drive_block(lost.page + copy * FRAME_PAGES), BLOCK_BYTES);
        drive_replace_block(lost.page + copy * FRAME_PAGES, lost.is);
    }
    totals.lost_pages += seen > 0;
}

/* As if the drive had only been unwell. */
void bring_lost_page_back(void)
{
    for (unsigned copy = 0; lost.page && copy < COPIES; copy++) {
        if (memcmp(drive_block(lost.page + copy * FRAME_PAGES), lost.is, BLOCK_BYTES) == 0)
            drive_replace_block(lost.page + copy * FRAME_PAGES, lost.was[copy]);
    }
    forget_lost_page();
}

void forget_lost_page(void)
{
    lost.page = 0;
}
