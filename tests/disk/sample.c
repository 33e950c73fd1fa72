#include "tests/disk/sample.h"

#include <stdio.h>

#include "common/clock.h"

struct sample sample;

static alignas(BLOCK_BYTES) uint8_t buffer[DISK_CLUSTER_BYTES];

void sample_format(void)
{
    drive_reset((struct drive){DISK_MIN_BYTES, 512, .is_direct = true});
    EXPECT(disk_format("drive",
                       &(struct disk_format_options){.journal_blocks = SAMPLE_JOURNAL_BLOCKS},
                       &sample.error) == 0);
    EXPECT(sample_open(DISK_SERVE) == 0);
}

static void note_finding(const char *finding, UNUSED void *context)
{
    size_t length = strlen(sample.findings);

    snprintf(sample.findings + length, sizeof(sample.findings) - length, "%s\n", finding);
}

int sample_open(enum disk_mode mode)
{
    *sample.findings = '\0';
    return disk_open("drive", &(struct disk_open_options){mode, .report = note_finding},
                     &sample.disk, &sample.error);
}

void sample_close(void)
{
    disk_close(sample.disk);
    sample.disk = NULL;
}

void sample_crash(void)
{
    drive.is_cut_off = true;
    sample_close();
    drive.is_cut_off = false;
}

int sample_run(const char *name, struct store_io io)
{
    struct store *store;
    struct ring ring;
    int r = disk_open_store(sample.disk, name, &store);

    if (r < 0)
        return r;
    io.data = buffer;
    io.durable = true;
    ring_init(&ring);
    r = store_run(store, &ring, &io);
    sample.sync_failed = io.sync_failed;
    ring_destroy(&ring);
    store->close(store);
    return r;
}

int sample_write(const char *name, uint64_t offset, uint32_t bytes, int byte)
{
    memset(buffer, byte, bytes);
    return sample_run(name, (struct store_io){STORE_WRITE, bytes, .offset = offset});
}

int sample_read(const char *name, uint64_t offset, uint32_t bytes)
{
    int r = sample_run(name, (struct store_io){STORE_READ, bytes, .offset = offset});

    return r ?: memcmp(buffer, buffer + 1, bytes - 1) == 0 ? *buffer : -EILSEQ;
}

int sample_share(const char *source, const char *target)
{
    return disk_share(sample.disk, &(struct disk_share){source, .target = target}, 1);
}

uint64_t await_idle(struct disk *disk)
{
    struct disk_status status;
    struct ring ring;

    ring_init(&ring);
    for (disk_describe(disk, &status); status.is_freeing && !status.failure;
         disk_describe(disk, &status))
        task_sleep(&ring, 5 * NS_PER_MS);
    ring_destroy(&ring);
    return status.free_bytes;
}

static void *run_scenario(void *scenario)
{
    sample_format();
    ((const struct scenario *)scenario)->run();
    sample_close();
    return NULL;
}

int run_scenarios(const struct scenario *scenarios, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(stderr, "%s\n", scenarios[i].name);
        world_run(1, run_scenario, (void *)&scenarios[i]);
    }
    return 0;
}
