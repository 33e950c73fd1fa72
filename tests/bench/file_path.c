/* A real worker and the real file store, under 4 KiB requests at depth 32 from the null device.
 * Usage: file-path read|write FILE IOS    It prints the IOPS. The file's size is a power of two. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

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

int main(int argc, char **argv)
{
    static struct throttle throttle;
    static struct worker worker;
    static struct qos_tenant tenant;
    struct message message;
    struct error error;

    if (argc != 4 || parse_count(argv[3], NULL_DEPTH, UINT32_MAX, &ios) < 0)
        return 2;
    int fd = open(argv[2], O_RDWR | O_DIRECT);
    throttle_init(&throttle);
    if (fd < 0 || worker_start(&worker, &throttle, &error) < 0)
        return 1;
    null_tenant_init(&tenant);
    client = (struct null_client){
        worker.poller, &worker.port,
        &tenant,       .kind = strcmp(argv[1], "read") == 0 ? RTRS_READ : RTRS_WRITE,
        .volumes = 1,  .volume_bytes = lseek(fd, 0, SEEK_END)};
    if (file_store_new(fd, &(struct file_store_config){.direct = true}, &client.store) < 0)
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
