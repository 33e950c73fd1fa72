/* What a disk pool stores; docs/disk-format.md is the specification. Numbers are little-endian. */
#pragma once

#include <assert.h>
#include <endian.h>

#include "blockd/store/disk/engine/disk.h"

#define PACKED __attribute__((packed))

#define MAGIC_SUPERBLOCK "BerthSup"
#define MAGIC_JOURNAL "BerthJnl"
#define MAGIC_DIRECTORY "BerthDir"
#define MAGIC_MAP "BerthMap"
#define MAGIC_END "BerthEnd"

enum {
    FORMAT_VERSION = 1,
    UUID_BYTES = 16,
    COPIES = 2, /* of all metadata */

    BLOCK_BYTES = 4096,
    CLUSTER_BLOCKS = 16,
    FRAME_PAGES = CLUSTER_BLOCKS / COPIES, /* a frame is a cluster of pages, and their copies */

    FANOUT_BITS = 8,
    FANOUT = 1 << FANOUT_BITS,
    TOP_LEVEL = 4, /* leaves are at level 0 */

    PAGE_OBJECTS = 63,
    DIRECTORY_PAGES = 4096,
    OBJECTS_MAX = PAGE_OBJECTS * DIRECTORY_PAGES,

    SUPERBLOCK_BYTES = 64 * 1024,
    SUPERBLOCK_SPACING_BLOCKS = 512,
    JOURNAL_FIRST_BLOCK = 1024,
    JOURNAL_MIN_BLOCKS = 8,
    JOURNAL_MAX_BLOCKS = 16384,
    BATCH_MAX_BLOCKS = 64,

    /* Linux looks for the signatures of RAID and partition tables at the end of a device, so no
     * tenant may write there. */
    UNUSED_END_CLUSTERS = 32,
};

#define INDEX_END (DISK_OBJECT_MAX_BYTES / DISK_CLUSTER_BYTES)
#define PAGE_LOST UINT64_MAX

struct PACKED stored_header {
    char magic[8];
    uint32_t checksum; /* CRC32C of the rest, from `length` on */
    uint32_t length;   /* with this header */
    uint8_t uuid[UUID_BYTES];
    uint64_t place;      /* a page's block, or a journal block's sequence number */
    uint64_t generation; /* the checkpoint, or the sequence number at which the batch starts */
};

struct PACKED stored_pointer {
    uint64_t page;       /* the block of its first copy, 0 for none, or PAGE_LOST */
    uint32_t generation; /* the low half */
};

struct PACKED stored_superblock {
    struct stored_header header;
    uint32_t version;
    uint32_t journal_blocks;
    uint64_t journal_start;
    uint64_t cluster_end;
    struct stored_pointer directory[]; /* up to the header's length */
};

struct PACKED stored_entry {
    uint32_t own, base;
    uint16_t own_mask, base_mask;
};

struct PACKED stored_map_page {
    struct stored_header header;
    uint64_t first_index;
    uint64_t level;
    union {
        struct stored_entry entries[FANOUT];
        struct stored_pointer children[FANOUT];
    };
};

enum {
    OBJECT_THICK = 1
};

struct PACKED stored_description {
    char name[DISK_NAME_SIZE]; /* empty in a free slot */
    uint32_t family;
    uint64_t size_bytes;
    uint16_t flags;
};

struct PACKED stored_directory_page {
    struct stored_header header;
    struct PACKED stored_object {
        struct stored_description description;
        uint16_t root_level;
        struct stored_pointer root;
    } objects[PAGE_OBJECTS];
};

enum record_type {
    RECORD_ENTRY = 1,
    RECORD_DROP_LEAF,
    RECORD_PUT,
    RECORD_DELETE,
};

#define SOURCE_NONE UINT32_MAX

/* Only the part that its type uses is stored; see record_bytes(). */
struct PACKED record {
    uint32_t type, slot;
    union {
        struct PACKED {
            uint64_t index;
            struct stored_entry entry;
        };
        struct PACKED {
            uint32_t source; /* the slot whose map it takes, which may be its own */
            struct stored_description description;
        };
    };
};

static_assert(sizeof(struct stored_header) == 48 && sizeof(struct stored_superblock) == 72 &&
                  sizeof(struct stored_map_page) == 3136 &&
                  sizeof(struct stored_directory_page) == 4080 && sizeof(struct record) == 62,
              "the layout is frozen");

/* 0 for an unknown type. */
static inline size_t record_bytes(uint32_t type)
{
    switch (type) {
    case RECORD_ENTRY:
        return offsetof(struct record, entry) + sizeof(struct stored_entry);
    case RECORD_DROP_LEAF:
        return offsetof(struct record, entry);
    case RECORD_PUT:
        return sizeof(struct record);
    case RECORD_DELETE:
        return offsetof(struct record, index);
    default:
        return 0;
    }
}

static inline uint64_t superblock_offset(unsigned copy)
{
    return (uint64_t)copy * SUPERBLOCK_SPACING_BLOCKS * BLOCK_BYTES;
}

static inline uint64_t journal_offset(uint32_t journal_blocks, uint64_t sequence, unsigned copy)
{
    return (JOURNAL_FIRST_BLOCK + copy * journal_blocks + sequence % journal_blocks) * BLOCK_BYTES;
}

static inline uint64_t page_offset(uint64_t page, unsigned copy)
{
    return (page + copy * FRAME_PAGES) * BLOCK_BYTES;
}

static inline uint32_t first_cluster(uint32_t journal_blocks)
{
    return howmany(JOURNAL_FIRST_BLOCK + COPIES * journal_blocks, CLUSTER_BLOCKS);
}

/* The cluster after the last that a device of this size can use. */
static inline uint32_t cluster_end_for(uint64_t device_bytes)
{
    uint64_t clusters = device_bytes / DISK_CLUSTER_BYTES;

    return MIN(clusters - MIN(clusters, UNUSED_END_CLUSTERS), UINT32_MAX);
}

/* Fills in the header, and computes the checksum of `length` bytes. */
void header_seal(struct stored_header *header, const char *magic, const uint8_t uuid[UUID_BYTES],
                 uint32_t length, uint64_t place, uint64_t generation);

/* Whether it has that magic, is at most `capacity` bytes long, and has the right checksum. A NULL
 * `uuid` matches any. */
bool header_is_sound(const struct stored_header *header, const char *magic, const uint8_t *uuid,
                     uint32_t capacity);
