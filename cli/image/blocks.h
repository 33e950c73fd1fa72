/* Finds out which block size a disk image was made for. That matters because partition tables count
 * in blocks, and Linux mounts no filesystem whose own blocks are smaller than its device's. */
#pragma once

#include "cli/image/source.h"

enum {
    SMALL_BLOCK_BYTES = 512,
    LARGE_BLOCK_BYTES = 4096,
};

struct block_need {
    unsigned bytes; /* 0 if either size will do */
    bool is_guess;  /* for the likes of LVM and LUKS, which hide their filesystems */
    char cause[64]; /* as in "it holds a GPT" */
};

int blocks_find_need(const struct source *source, struct block_need *need, struct error *error);
