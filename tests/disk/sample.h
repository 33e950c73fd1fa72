/* Steps for tests that set up a pool on the simulated drive by hand. They run in world_run(). */
#pragma once

#include "blockd/store/disk/engine/state.h"
#include "tests/disk/drive.h"
#include "tests/disk/world.h"

enum {
    SAMPLE_JOURNAL_BLOCKS = 256
};

extern struct sample {
    struct disk *disk;
    struct error error;
    char findings[4096]; /* of the last open, one to a line */
    bool sync_failed;    /* of the last IO */
} sample;

/* Starts with a new drive, and leaves the pool open. */
void sample_format(void);

int sample_open(enum disk_mode mode);
void sample_close(void);

/* Closes the pool without a checkpoint. */
void sample_crash(void);

int sample_run(const char *name, struct store_io io);

/* Both work on up to a cluster, all of whose bytes are the same. A read returns that byte. */
int sample_write(const char *name, uint64_t offset, uint32_t bytes, int byte);
int sample_read(const char *name, uint64_t offset, uint32_t bytes);

int sample_share(const char *source, const char *target);

/* Waits until nothing is being freed or folded, unless the pool has failed. Returns its free bytes.
 */
uint64_t await_idle(struct disk *disk);

static inline uint64_t sample_free_bytes(void)
{
    return await_idle(sample.disk);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }

/* Runs each on a new pool, and closes that. */
int run_scenarios(const struct scenario *scenarios, size_t count);
