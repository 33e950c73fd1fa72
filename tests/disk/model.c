#include "tests/disk/model.h"

#include <string.h>

#include "tests/disk/world.h"

enum {
    SECTOR_WORDS = SECTOR_BYTES / sizeof(uint64_t)
};

uint32_t model_tick(void)
{
    static uint32_t now;

    return ++now;
}

uint64_t sector_offset(unsigned sector)
{
    static const uint64_t clusters[SITES] = {
        0, 1, 2, 3, 255, 256, 65535, 65536, DISK_OBJECT_MAX_BYTES / DISK_CLUSTER_BYTES - 1};

    return clusters[sector / SITE_SECTORS] * DISK_CLUSTER_BYTES +
           sector % SITE_SECTORS * SECTOR_BYTES;
}

static void fix_sector(struct sector *sector, uint32_t stamp)
{
    sector->values[0] = (struct value){stamp, 0, FOREVER, FOREVER};
    sector->count = 1;
    sector->is_being_written = false;
}

void contents_grow(struct contents *contents, unsigned sites)
{
    for (unsigned i = contents->sites * SITE_SECTORS; i < sites * SITE_SECTORS; i++)
        fix_sector(&contents->sectors[i], 0);
    contents->sites = sites;
}

static void forget_values(struct sector *sector, uint32_t before)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < sector->count; i++) {
        if (sector->values[i].gone_at >= before)
            sector->values[kept++] = sector->values[i];
    }
    sector->count = kept;
}

bool contents_begin_write(struct contents *contents, struct extent extent, uint32_t stamp,
                          uint32_t began, uint32_t oldest_look)
{
    for (unsigned i = extent.first; i < extent.end; i++) {
        forget_values(&contents->sectors[i], oldest_look);
        if (contents->sectors[i].is_being_written || contents->sectors[i].count == VALUES_MAX)
            return false;
    }
    for (unsigned i = extent.first; i < extent.end; i++) {
        struct sector *sector = &contents->sectors[i];

        sector->values[sector->count++] = (struct value){stamp, began, FOREVER, FOREVER};
        sector->is_being_written = true;
    }
    return true;
}

void contents_end_write(struct contents *contents, struct extent extent, enum outcome outcome)
{
    uint32_t now = model_tick();

    for (unsigned i = extent.first; i < extent.end; i++) {
        struct sector *sector = &contents->sectors[i];

        sector->is_being_written = false;
        for (int j = 0; outcome != WRITE_FAILED && j < sector->count - 1; j++) {
            struct value *value = &sector->values[j];

            if (outcome == WRITE_DURABLE)
                value->gone_at = MIN(value->gone_at, now);
            value->until = MIN(value->until, now);
        }
    }
}

void contents_flush(struct contents *contents, uint32_t began)
{
    uint32_t now = model_tick();

    for (unsigned i = 0; i < contents->sites * SITE_SECTORS; i++) {
        for (int j = 0; j < contents->sectors[i].count - 1; j++) {
            struct value *value = &contents->sectors[i].values[j];

            if (value->until < began)
                value->gone_at = MIN(value->gone_at, now);
        }
    }
}

void contents_lose_cache(struct contents *contents)
{
    for (unsigned i = 0; i < contents->sites * SITE_SECTORS; i++) {
        for (unsigned j = 0; j < contents->sectors[i].count; j++) {
            if (contents->sectors[i].values[j].gone_at == FOREVER)
                contents->sectors[i].values[j].until = FOREVER;
        }
    }
}

void contents_share(struct contents *to, const struct contents *from, uint32_t since)
{
    to->sites = from->sites;
    for (unsigned i = 0; i < from->sites * SITE_SECTORS; i++) {
        to->sectors[i] = from->sectors[i];
        forget_values(&to->sectors[i], since);
        for (unsigned j = 0; j < to->sectors[i].count; j++)
            to->sectors[i].values[j].gone_at = FOREVER;
    }
}

static uint64_t word_for(uint32_t stamp, unsigned sector)
{
    return stamp ? (uint64_t)sector << 32 | stamp : 0;
}

void fill_sectors(void *data, struct extent extent, uint32_t stamp)
{
    uint64_t *words = data;

    for (unsigned i = extent.first; i < extent.end; i++, words += SECTOR_WORDS) {
        words[0] = word_for(stamp, i);
        for (unsigned filled = 1; filled < SECTOR_WORDS; filled *= 2)
            memcpy(words + filled, words, filled * sizeof(*words));
    }
}

void contents_check(const struct contents *contents, const char *name, struct extent extent,
                    const void *data, uint32_t since, struct instant *instant)
{
    const uint64_t *words = data;

    for (unsigned i = extent.first; i < extent.end; i++, words += SECTOR_WORDS) {
        const struct sector *sector = &contents->sectors[i];
        struct instant held = {FOREVER, 0};

        for (const struct value *value = sector->values; value < sector->values + sector->count;
             value++) {
            if (*words == word_for(value->stamp, i) && value->until >= since)
                held =
                    (struct instant){MIN(held.after, value->since), MAX(held.before, value->until)};
        }
        if (!held.before || memcmp(words, words + 1, SECTOR_BYTES - sizeof(*words)) != 0)
            world_fail("sector %u of %s holds %" PRIx64 ", and its last write was %x", i, name,
                       *words, sector->values[sector->count - 1].stamp);
        *instant =
            (struct instant){MAX(instant->after, held.after), MIN(instant->before, held.before)};
    }
}

void contents_fix(struct contents *contents, struct extent extent, const void *data)
{
    const uint64_t *words = data;

    for (unsigned i = extent.first; i < extent.end; i++, words += SECTOR_WORDS)
        fix_sector(&contents->sectors[i], *words);
}
