/* The storage engine of a disk pool: named, sparse objects that share their data, on one block
 * device or in one file. docs/disk-format.md specifies what is stored, and docs/architecture.md
 * explains how it is kept safe.
 *
 * These calls may block, and may come from any thread but a worker. Each change is atomic, and is
 * durable when its call returns. IO goes through the stores that disk_open_store() gives. */
#pragma once

#include "blockd/store/store.h"

#define DISK_CLUSTER_BYTES (64 * KIB)
#define DISK_PAGE_BYTES (8 * KIB) /* a node of a map, with its copy */
#define DISK_MIN_BYTES (32 * MIB)
#define DISK_OBJECT_MAX_BYTES (1024 * TIB)

enum {
    DISK_NAME_SIZE = 36, /* with the NUL */
    DISK_UUID_SIZE = 37,
    DISK_GROUP_MAX = 32,
};

struct device_queue;
struct disk;

struct disk_format_options {
    /* May be NULL. Runs once the device is held exclusively, before anything is written to it, and
     * can refuse or clear it. `holds_pool` says that it has a superblock of a disk pool. The
     * descriptor has no O_DIRECT. */
    int (*approve)(int fd, bool holds_pool, void *context, struct error *error);
    void *context;
    uint32_t journal_blocks; /* 0 chooses by the device's size */
};

/* Makes an empty pool that fills an existing device or file. -EBUSY if that is mounted or in use.
 */
int disk_format(const char *path, const struct disk_format_options *options, struct error *error);

enum disk_mode {
    /* Waits for the IO of a killed process to end, and mends pages from their second copies. An
     * object whose map has a wrong checksum in both copies becomes damaged for good. If a page
     * cannot be read at all the open fails, because the disk may yet recover. */
    DISK_SERVE,
    /* The same, but it reads and mends both copies of everything, and gives up the pages that
     * cannot be read. */
    DISK_REPAIR,
    /* Writes nothing. It reads both copies of everything. */
    DISK_INSPECT,
    /* As DISK_INSPECT, but it also opens a pool that has been cut short or partly overwritten, and
     * one whose journal has a gap, as it was before the gap. Objects may then show zeros, or the
     * data of any other object. */
    DISK_SALVAGE,
};

struct disk_open_options {
    enum disk_mode mode;
    /* May be NULL. Gets one sentence for each fault that is found, during the open only. */
    void (*report)(const char *finding, void *context);
    void *context;
    struct device_queue *queue; /* may be NULL; it has to outlive the pool */
};

/* -EBUSY if a running process has the pool, -EMEDIUMTYPE if it is no disk pool, -ENOTSUP if its
 * format is newer, -EUCLEAN if it is too damaged, and -EIO if it cannot be flushed. Other IO fails
 * with the disk's own error. The error's text does not name the path. */
int disk_open(const char *path, const struct disk_open_options *options, struct disk **disk,
              struct error *error);

/* Its stores have to be closed first. Accepts NULL. */
void disk_close(struct disk *disk);

struct disk_status {
    char uuid[DISK_UUID_SIZE];
    unsigned version;
    int fd; /* of the device, to ask Linux about it; not for IO */
    uint32_t sector_bytes;
    bool is_direct, is_sparse;
    uint64_t total_bytes; /* what objects and their maps can use */
    uint64_t free_bytes;  /* what is neither used nor reserved for thick objects */
    /* The maps' memory may run out before the space does. So a node of a map weighs as much of the
     * pool as it takes of that memory, and the free space is only worth the nodes that are left. */
    uint64_t node_weight_bytes, unmappable_bytes;
    bool is_freeing; /* `free_bytes` may still rise, after a deletion, a discard or a growth */
    int failure;     /* 0 while the pool works */
};

/* Does not wait for the device. */
void disk_describe(struct disk *disk, struct disk_status *status);

/* Call it every few seconds. It tests the device, and takes in the space by which it has grown. */
void disk_probe(struct disk *disk);

/* Returns how long the pool's own work has to rest, after a step that has copied so many bytes. */
struct disk_pacer {
    int64_t (*rest_after)(void *context, uint32_t bytes, int64_t began_ns);
    void *context;
};

void disk_pace_folding(struct disk *disk, struct disk_pacer pacer);

struct disk_object {
    char name[DISK_NAME_SIZE];
    uint64_t size_bytes; /* a multiple of 4 KiB */
    bool thick;          /* space is reserved for all of it */
    bool is_damaged;     /* a part of its map is lost */
    uint32_t family;     /* objects that share data have the same, and others seldom do */
};

/* -ENOENT if there is none. */
int disk_find(struct disk *disk, const char *name, struct disk_object *object);

/* Fills in the objects whose names follow `after`, sorted by name, and returns how many. */
size_t disk_list(struct disk *disk, const char *after, struct disk_object *objects,
                 size_t capacity);

/* Creates an object, or grows one. New space reads as zeros. It never shrinks an object, and
 * `thick` counts only for a new one. -EFBIG if it is too large, and -ENOSPC if it does not fit. */
int disk_create(struct disk *disk, const char *name, uint64_t size_bytes, bool thick);

struct disk_share {
    const char *source, *target;
    uint64_t size_bytes; /* of the target, which is never smaller than its source */
    bool thick;          /* of the target */
};

/* Makes each target a copy of its source, all at one instant, without copying data or pausing IO. A
 * target that exists is replaced. If the source or the target is thick, the space that its next
 * writes may need is reserved, or the call fails with -ENOSPC. -ENOENT for a source that does not
 * exist, and STORE_DAMAGED for one that is damaged. */
int disk_share(struct disk *disk, const struct disk_share *shares, size_t count);

/* Drops the end of an object that has no other IO. After a crash it may have its old size, with
 * zeros in a part of that end. */
int disk_truncate(struct disk *disk, const char *name, uint64_t size_bytes);

/* Replaces `to` if that exists. -ENOENT if `from` does not exist. It needs no space. */
int disk_rename(struct disk *disk, const char *from, const char *to);

/* Succeeds if there is no such object. It needs no space, and frees in the background. The IO of a
 * store that is still open then fails with STORE_DAMAGED. */
int disk_delete(struct disk *disk, const char *name);

/* Waits until what has been deleted or discarded so far is free, or until monotonic_ms() reaches
 * the deadline. It does not wait for the clusters that have to be folded first; see fold.h. */
void disk_await_freeing(struct disk *disk, uint64_t deadline_ms);

/* The store takes IO that is aligned to 512 bytes, whatever the device's sectors, and follows its
 * object through growth and renaming. STORE_DAMAGED if the object is damaged; except with
 * DISK_INSPECT and DISK_SALVAGE, where only reads and maps that start in a lost range fail so. A
 * map ends before such a range, and a lost range is a multiple of DISK_LOST_UNIT_BYTES. */
int disk_open_store(struct disk *disk, const char *name, struct store **store);

#define DISK_LOST_UNIT_BYTES (16 * MIB)

struct disk_usage {
    uint64_t data_bytes;      /* the part of its size that is not a hole */
    uint64_t held_bytes;      /* the space that it refers to, with its map */
    uint64_t exclusive_bytes; /* the part of that which no other object shares */
};

/* Takes time in proportion to the object's data, and holds up no IO. */
int disk_measure(struct disk *disk, const char *name, struct disk_usage *usage);

/* The object's data, map and reserve, without what has been weighed under the same `number`, which
 * only grows. One thread at a time may call it. It holds up no IO. */
int disk_weigh(struct disk *disk, const char *name, uint64_t number, uint64_t *bytes);

struct disk_range {
    uint64_t offset, bytes;
};

/* Fills in the ranges of `name`, from `offset` on, that may differ from `since`; or that are not
 * holes, if `since` is NULL. Neither object may have a writer. Returns how many, ascending. Fewer
 * than `capacity` means that there are no more. */
int disk_find_changes(struct disk *disk, const char *name, const char *since, uint64_t offset,
                      struct disk_range *ranges, size_t capacity);
