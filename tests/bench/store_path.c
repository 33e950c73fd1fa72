/* A real worker and a real store, under 4 KiB requests at depth 32 from the null device. It prints
 * the IOPS.
 * Usage: store-path file read|write FILE IOS      The file's size is a power of two.
 *        store-path disk read|write DEVICE IOS    It uses a volume of 256 MiB in that disk pool. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "blockd/store/backing.h"
#include "blockd/store/disk/engine/disk.h"
#include "blockd/store/file/store.h"
#include "blockd/worker.h"
#include "tests/bench/null_client.h"

static struct null_client client;
static struct latch finished;
static uint64_t ios, answers;

static bool refill(unsigned tag)
{
    if (++answers == ios)
        latch_open(&finished);
    if (client.requests == ios)
        return false;
    null_client_refill(&client, tag);
    return true;
}

static void begin(UNUSED struct message *message)
{
    null_path_ring(client.path);
}

static int open_file(const char *path)
{
    int fd = open(path, O_RDWR | O_DIRECT);

    if (fd < 0)
        return -errno;
    client.volume_bytes = lseek(fd, 0, SEEK_END);
    struct file_store_config config = {.direct = true, .block_bytes = backing_block_bytes(fd)};
    int r = backing_get_queue(fd, &config.queue);
    r = r ?: file_prober_new(fd, config.queue, &config.prober);
    return r ?: file_store_new(fd, &config, &client.store);
}

static int open_in_disk_pool(const char *path)
{
    static struct disk *disk;
    struct error error;

    client.volume_bytes = 256 * MIB;
    int r = disk_open(path, &(struct disk_open_options){.mode = DISK_SERVE}, &disk, &error);
    if (r == 0)
        r = disk_create(disk, "volume", client.volume_bytes, false);
    return r < 0 ? r : disk_open_store(disk, "volume", &client.store);
}

int main(int argc, char **argv)
{
    static struct throttle throttle;
    static struct worker worker;
    static struct qos_tenant tenant;
    struct message message;
    struct error error;

    if (argc != 5 || parse_count(argv[4], NULL_DEPTH, UINT32_MAX, &ios) < 0)
        return 2;
    throttle_init(&throttle);
    if (worker_start(&worker, &throttle, &error) < 0)
        return 1;
    null_tenant_init(&tenant);
    client = (struct null_client){worker.poller, &worker.port, &tenant,
                                  .kind = strcmp(argv[2], "read") == 0 ? RTRS_READ : RTRS_WRITE,
                                  .volumes = 1};
    if ((strcmp(argv[1], "disk") == 0 ? open_in_disk_pool : open_file)(argv[3]) < 0)
        return 1;
    null_client_connect(&client);
    null_path_repeat(client.path, refill);
    latch_init(&finished);

    uint64_t start_ns = monotonic_ns();
    mailbox_post(&worker.ring.mailbox, &message, begin);
    latch_wait(&finished, LATCH_FOREVER);
    printf("%.0f\n", (double)ios * NS_PER_SECOND / (monotonic_ns() - start_ns));
    worker_stop(&worker);
    return null_answer_count() != ios;
}
