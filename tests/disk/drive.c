/* Beside the contents, the drive keeps what a power cut would leave. Each write decides at once how
 * much of it gets there, so a later write may survive where an earlier one does not. */
#include "tests/disk/drive.h"

#include <string.h>
#include <sys/uio.h>

#include "blockd/store/disk/engine/device.h"
#include "blockd/store/disk/engine/format.h"
#include "tests/disk/world.h"

enum {
    BLOCKS = DRIVE_MAX_BYTES / BLOCK_BYTES
};

struct drive drive;

static uint8_t contents[DRIVE_MAX_BYTES], after_cut[DRIVE_MAX_BYTES];
static bool is_cached[BLOCKS], is_allocated[BLOCKS], is_junk[BLOCKS];

static void copy_block(uint8_t *to, const uint8_t *from, uint64_t block)
{
    memcpy(to + block * BLOCK_BYTES, from + block * BLOCK_BYTES, BLOCK_BYTES);
}

void drive_reset(struct drive settings)
{
    drive = settings;
    drive.contents = contents;
    for (size_t block = 0; block < BLOCKS; block++) {
        if (!is_junk[block]) {
            memset(drive_block(block), DRIVE_JUNK, BLOCK_BYTES);
            copy_block(after_cut, contents, block);
        }
        is_junk[block] = true;
        is_cached[block] = is_allocated[block] = false;
    }
}

static void empty_cache(uint8_t *to, const uint8_t *from)
{
    for (bool *next = is_cached; (next = memchr(next, true, is_cached + BLOCKS - next));
         *next = false)
        copy_block(to, from, next - is_cached);
}

void drive_lose_cache(void)
{
    empty_cache(contents, after_cut);
}

bool drive_is_durable(uint64_t block)
{
    return memcmp(drive_block(block), after_cut + block * BLOCK_BYTES, BLOCK_BYTES) == 0;
}

void drive_replace_block(uint64_t block, const void *bytes)
{
    memmove(drive_block(block), bytes, BLOCK_BYTES);
    copy_block(after_cut, contents, block);
    is_junk[block] = false;
}

/* NULL data punches a hole. */
static void write_to_cache(uint64_t offset, const uint8_t *data, uint64_t bytes, bool is_partial)
{
    enum {
        DROPPED,
        KEPT,
        TORN
    } fate = random_below(3);

    for (uint64_t at = offset; at < offset + bytes; at += drive.sector_bytes) {
        if (is_partial && one_in(2))
            continue;
        if (data)
            memcpy(contents + at, data + (at - offset), drive.sector_bytes);
        else
            memset(contents + at, 0, drive.sector_bytes);
        if (fate == KEPT || (fate == TORN && one_in(2)))
            memcpy(after_cut + at, contents + at, drive.sector_bytes);
        is_cached[at / BLOCK_BYTES] = true;
        is_allocated[at / BLOCK_BYTES] = data;
        is_junk[at / BLOCK_BYTES] = false;
    }
}

static int take_read(const struct io_uring_sqe *entry)
{
    for (size_t i = 0; i < ARRAY_COUNT(drive.unreadable); i++) {
        if (drive.unreadable[i] && drive.unreadable[i] * BLOCK_BYTES - entry->off < entry->len)
            return -ENODATA; /* as Linux reports a bad sector */
    }
    if (one_in(drive.failure_odds)) {
        memset((void *)entry->addr, DRIVE_JUNK, entry->len);
        return -EIO;
    }
    uint32_t bytes = MIN(entry->len, drive.bytes - MIN(entry->off, drive.bytes));
    memcpy((void *)entry->addr, contents + MIN(entry->off, drive.bytes), bytes);
    return bytes;
}

/* Data relies on whole sectors, as on any disk. A superblock does not, although it may fit in one.
 */
static void tear_superblock(uint64_t offset)
{
    if (one_in(2))
        memset(after_cut + offset + sizeof(struct stored_header), DRIVE_JUNK, sizeof(uint64_t));
    drive.before_superblock();
}

static int take_write(const struct io_uring_sqe *entry)
{
    uint64_t first = entry->off / BLOCK_BYTES, end = howmany(entry->off + entry->len, BLOCK_BYTES);
    bool fails = one_in(drive.failure_odds);

    EXPECT(entry->off + entry->len <= drive.bytes - (UNUSED_END_CLUSTERS - 1) * DISK_CLUSTER_BYTES);
    if (drive.is_full_below && memchr(is_allocated + first, false, end - first))
        return -ENOSPC;
    for (size_t i = 0; i < ARRAY_COUNT(drive.unreadable); i++)
        drive.unreadable[i] = drive.unreadable[i] - first < end - first ? 0 : drive.unreadable[i];
    write_to_cache(entry->off, (void *)entry->addr, entry->len, fails);
    if (first < JOURNAL_FIRST_BLOCK && drive.before_superblock)
        tear_superblock(entry->off);
    return fails ? -EIO : (int)entry->len;
}

static int take_flush(void)
{
    if (!one_in(drive.flush_failure_odds)) {
        empty_cache(after_cut, contents);
        return 0;
    }
    drive_lose_cache();
    drive.has_lost_cache = true;
    return -EIO;
}

int64_t drive_usual_ns(const struct io_uring_sqe *entry)
{
    bool is_slow = drive.has_slow_journal && entry->opcode == IORING_OP_WRITE &&
                   memcmp((void *)entry->addr, MAGIC_JOURNAL, strlen(MAGIC_JOURNAL)) == 0;

    return is_slow ? 1000000 : 50000;
}

int drive_take_effect(const struct io_uring_sqe *entry)
{
    if (entry->opcode == IORING_OP_NOP)
        return 0;
    if (drive.is_cut_off)
        return -EIO;
    if (entry->opcode == IORING_OP_FSYNC)
        return take_flush();
    if (entry->opcode == IORING_OP_FALLOCATE) {
        write_to_cache(entry->off, NULL, entry->addr, false);
        return 0;
    }
    EXPECT(entry->len && (entry->off | entry->len | entry->addr) % drive.sector_bytes == 0);
    return entry->opcode == IORING_OP_READ ? take_read(entry) : take_write(entry);
}

int drive_complete(const struct io_uring_sqe *entry, int result)
{
    if (drive.is_cut_off && entry->opcode != IORING_OP_NOP)
        return -EIO;
    if (entry->opcode != IORING_OP_WRITE || !(entry->rw_flags & RWF_DSYNC) || result < 0)
        return result;
    if (drive.unwritable && drive.unwritable * BLOCK_BYTES - entry->off < entry->len) {
        drive_lose_cache();
        return -EIO;
    }
    /* Its data may have been in that cache. */
    if (drive.has_lost_cache)
        return -EIO;
    memcpy(after_cut + entry->off, contents + entry->off, result);
    return result;
}

int device_open(struct device *device, UNUSED const char *path, UNUSED bool writes,
                UNUSED struct error *error)
{
    *device = (struct device){-1,
                              -1,
                              -1,
                              drive.sector_bytes,
                              drive.is_sparse,
                              drive.is_direct,
                              .true_sector_bytes = drive.sector_bytes};
    return 0;
}

void device_close(UNUSED struct device *device)
{
}

/* It never tells that the filesystem below is full, so that the engine finds out from its writes.
 */
int device_measure(UNUSED const struct device *device, struct device_size *size)
{
    *size = (struct device_size){drive.bytes, drive.is_sparse, TIB};
    return 0;
}

int device_find_signature(UNUSED const struct device *device, UNUSED struct error *found)
{
    return 0;
}

bool device_is_cut_short(UNUSED const struct device *device, uint64_t bytes)
{
    return drive.bytes < bytes;
}
