#include "blockd/store/disk/engine/end_mark.h"

#include "blockd/store/disk/engine/state.h"

static uint64_t block_of(uint32_t cluster_end)
{
    return (uint64_t)cluster_end * CLUSTER_BLOCKS;
}

uint64_t end_mark_offset(uint32_t cluster_end, unsigned copy)
{
    return page_offset(block_of(cluster_end), copy);
}

void end_mark_prepare(const struct disk *disk, uint32_t cluster_end, void *block,
                      struct transfer *writes)
{
    memset(block, 0, BLOCK_BYTES);
    header_seal(block, MAGIC_END, disk->uuid, sizeof(struct stored_header), block_of(cluster_end),
                0);
    for (unsigned copy = 0; copy < COPIES; copy++)
        writes[copy] = metadata_transfer(TRANSFER_DURABLE_WRITE, block,
                                         end_mark_offset(cluster_end, copy), BLOCK_BYTES);
}

bool end_mark_is_sound(const struct disk *disk, uint32_t cluster_end, const void *block)
{
    const struct stored_header *header = block;

    return header_is_sound(header, MAGIC_END, disk->uuid, BLOCK_BYTES) &&
           le64toh(header->place) == block_of(cluster_end);
}
