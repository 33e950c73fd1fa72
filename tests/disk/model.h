/* What each sector of an object may hold. Every write has a stamp of its own, with which it fills
 * its sectors, so data that is old, misplaced or another object's never looks right.
 *
 * IO goes only to a few clusters, the sites, which lie on both sides of the boundaries of leaves
 * and of the nodes above them. Sectors are numbered through the sites. */
#pragma once

#include "blockd/store/disk/engine/disk.h"

enum {
    SECTOR_BYTES = 512,
    SITES = 9,
    SITE_SECTORS = DISK_CLUSTER_BYTES / SECTOR_BYTES,
    SECTORS = SITES * SITE_SECTORS,
    VALUES_MAX = 8,
};

#define FOREVER UINT32_MAX

/* Times count the events of the model. A write's stamp comes from the time at which it began. */
struct value {
    uint32_t stamp; /* 0 for zeros */
    uint32_t since;
    uint32_t until;   /* when a later write was answered */
    uint32_t gone_at; /* when such a write was known to be durable */
};

struct contents {
    unsigned sites;
    struct sector {
        struct value values[VALUES_MAX];
        uint8_t count;
        bool is_being_written;
    } sectors[SECTORS];
};

struct extent {
    unsigned first, end;
};

uint32_t model_tick(void);
uint64_t sector_offset(unsigned sector);

static inline uint64_t size_of_sites(unsigned sites)
{
    return sector_offset(sites * SITE_SECTORS - 1) + SECTOR_BYTES;
}

/* The new sites hold zeros. */
void contents_grow(struct contents *contents, unsigned sites);

/* Forgets the values that were replaced for good before that time. Returns false, and begins
 * nothing, if another write overlaps or a sector has too many values. */
bool contents_begin_write(struct contents *contents, struct extent extent, uint32_t stamp,
                          uint32_t began, uint32_t oldest_look);

enum outcome {
    WRITE_FAILED,
    WRITE_CACHED,
    WRITE_DURABLE,
};

void contents_end_write(struct contents *contents, struct extent extent, enum outcome outcome);

/* After a flush that began at that time. */
void contents_flush(struct contents *contents, uint32_t began);

/* Lets in the values that only a lost cache could bring back. */
void contents_lose_cache(struct contents *contents);

/* `to` may hold whatever `from` has held since that time, or could have held after a power cut. */
void contents_share(struct contents *to, const struct contents *from, uint32_t since);

/* The times between which an object can have held all the sectors that were checked. */
struct instant {
    uint32_t after, before;
};

/* Fails the test unless each sector has a value that it may have had since that time. */
void contents_check(const struct contents *contents, const char *name, struct extent extent,
                    const void *data, uint32_t since, struct instant *instant);

/* From now on the sectors must hold this data, until they are written. */
void contents_fix(struct contents *contents, struct extent extent, const void *data);

void fill_sectors(void *data, struct extent extent, uint32_t stamp);
