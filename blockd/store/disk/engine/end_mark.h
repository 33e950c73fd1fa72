/* A mark after the pool's last cluster. A device that has been cut short and extended again has
 * lost it, along with data that would now read as zeros. So the pool grows only in a checkpoint,
 * which first writes a mark at the new end. */
#pragma once

#include "blockd/store/disk/engine/transfer.h"

/* Fills in the block, and the writes of its COPIES. */
void end_mark_prepare(const struct disk *disk, uint32_t cluster_end, void *block,
                      struct transfer *writes);

uint64_t end_mark_offset(uint32_t cluster_end, unsigned copy);
bool end_mark_is_sound(const struct disk *disk, uint32_t cluster_end, const void *block);
