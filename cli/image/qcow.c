#include "cli/image/qcow.h"

#include <errno.h>
#include <stdbool.h>

#include "cli/image/format.h"
#include "common/macros.h"

enum {
    HEADER_BYTES = 80,
    SECTOR_BYTES = 512,
    ENTRY_BYTES = 8,
    EXTENDED_ENTRIES = 1 << 4,
    MIN_CLUSTER_BITS = 9,
    MAX_CLUSTER_BITS = 21,
    MAX_OLD_TABLE_BITS = 13,
};

#define TABLE_OFFSET_MASK UINT64_C(0x00fffffffffffe00)

struct walk {
    int fd;
    bool is_old; /* qcow, not qcow2 */
    unsigned cluster_bits, entry_bytes;
    uint64_t table_bytes; /* of each second-level table */
    uint64_t end;
};

static uint64_t low_bits(uint64_t number, unsigned count)
{
    return number & ((UINT64_C(1) << count) - 1);
}

static int visit_table(struct walk *walk, uint64_t offset, uint64_t bytes, unsigned entry_bytes,
                       int (*visit)(struct walk *, uint64_t entry))
{
    uint8_t piece[4096];
    int r = 0;

    walk->end = MAX(walk->end, offset + bytes);
    for (uint64_t done = 0; r == 0 && done < bytes; done += sizeof(piece)) {
        ssize_t got = pread(walk->fd, piece, MIN(sizeof(piece), bytes - done), offset + done);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        for (ssize_t at = 0; r == 0 && at + ENTRY_BYTES <= got; at += entry_bytes)
            r = visit(walk, big_endian(piece + at, ENTRY_BYTES));
    }
    return r;
}

/* A compressed cluster's entry has a flag, a length and an offset. The length is in bytes in qcow,
 * and in qcow2 it counts the sectors after the first, of which the last need not be full. */
static int visit_cluster(struct walk *walk, uint64_t entry)
{
    unsigned flag = walk->is_old ? 63 : 62;
    unsigned length_bits = walk->cluster_bits - (walk->is_old ? 0 : 8);
    uint64_t offset = low_bits(entry, flag - length_bits);
    uint64_t length = low_bits(entry >> (flag - length_bits), length_bits);

    if (entry >> flag & 1)
        walk->end =
            MAX(walk->end, walk->is_old ? offset + length
                                        : (offset / SECTOR_BYTES + length) * SECTOR_BYTES + 1);
    return 0;
}

static int visit_second_level(struct walk *walk, uint64_t entry)
{
    uint64_t offset = entry & TABLE_OFFSET_MASK;

    return offset ? visit_table(walk, offset, walk->table_bytes, walk->entry_bytes, visit_cluster)
                  : 0;
}

int qcow_find_end(int fd, uint64_t *end)
{
    uint8_t header[HEADER_BYTES] = {0};

    if (pread(fd, header, sizeof(header), 0) < 0)
        return -errno;
    uint64_t version = big_endian(header + 4, 4), count = big_endian(header + 36, 4);
    bool is_extended = version >= 3 && big_endian(header + 72, 8) & EXTENDED_ENTRIES;
    struct walk walk = {fd, version == 1, header[version == 1 ? 32 : 23],
                        .entry_bytes = ENTRY_BYTES << is_extended};
    if (walk.cluster_bits < MIN_CLUSTER_BITS || walk.cluster_bits > MAX_CLUSTER_BITS ||
        (walk.is_old && header[33] > MAX_OLD_TABLE_BITS))
        return -EINVAL;
    walk.table_bytes = UINT64_C(1) << walk.cluster_bits;
    if (walk.is_old) {
        walk.table_bytes = (uint64_t)ENTRY_BYTES << header[33];
        count = howmany(big_endian(header + 24, 8), UINT64_C(1) << (header[32] + header[33]));
    }
    int r = visit_table(&walk, big_endian(header + 40, 8), count * ENTRY_BYTES, ENTRY_BYTES,
                        visit_second_level);
    *end = walk.end;
    return r;
}
