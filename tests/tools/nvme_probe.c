/* One queue of NVMe over RDMA, whose capsules a test makes up.
 * Usage: nvme-probe ADDRESS PRIVATE_DATA    (in hex, as all bytes are)
 * It prints a line of JSON once it has connected, and for each of these:
 *     put BYTES     fills the start of the buffer that the target can reach
 *     get COUNT     prints that
 *     send BYTES    sends a capsule
 *     wait          prints the next answer, or null if the target has closed the queue
 */
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>

#include "common/hex.h"
#include "common/macros.h"
#include "transport/nvme_capsule.h"
#include "transport/nvme_rdma.h"

enum {
    DEPTH = 64,
    DATA_BYTES = 256 * 1024,
    CAPSULE_BYTES = 8192,
};

static struct {
    uint8_t data[DATA_BYTES], capsule[CAPSULE_BYTES];
    struct nvme_cqe answers[DEPTH];
} memory;
static struct rdma_cm_id *id;
static struct ibv_mr *region;

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        perror(what);
        _exit(1);
    }
}

static size_t decode(void *bytes, size_t room, const char *text)
{
    size_t count = strlen(text) / 2;

    require(count <= room && hex_decode(bytes, count, text) == 0, "hex");
    return count;
}

static void print_bytes(const void *bytes, size_t count)
{
    static char text[2 * DATA_BYTES + 1];

    hex_encode(text, bytes, MIN(count, DATA_BYTES));
    printf("\"%s\"\n", text);
}

static void expect_answer(struct nvme_cqe *answer)
{
    require(rdma_post_recv(id, answer, answer, sizeof(*answer), region) == 0, "receive");
}

static void prepare(const char *address_text)
{
    struct ibv_qp_init_attr attributes = {.qp_type = IBV_QPT_RC, .cap = {DEPTH, DEPTH, 1, 1, 0}};
    struct rtrs_address address;

    require(nvme_address_parse(address_text, &address) == 0 &&
                rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0 &&
                rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 10000) == 0 &&
                rdma_resolve_route(id, 10000) == 0 && rdma_create_qp(id, NULL, &attributes) == 0,
            "prepare");
    region = ibv_reg_mr(id->pd, &memory, sizeof(memory),
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    require(region, "register");
    for (size_t i = 0; i < DEPTH; i++)
        expect_answer(&memory.answers[i]);
}

static bool connect_with(const char *private_text)
{
    uint8_t data[NVME_CM_DATA_BYTES];
    struct rdma_conn_param parameters = {
        .private_data = data,
        .private_data_len = decode(data, sizeof(data), private_text),
        .responder_resources = RDMA_MAX_RESP_RES,
        .retry_count = 7,
        .rnr_retry_count = 7,
    };

    if (rdma_connect(id, &parameters) == 0) {
        printf("{\"address\": %zu, \"key\": %u}\n", (size_t)memory.data, region->rkey);
        return true;
    }
    const uint8_t *reason = id->event ? id->event->param.conn.private_data : NULL;
    printf("{\"rejection\": %d}\n", reason ? reason[2] : -1);
    return false;
}

/* Any event of the connection manager means that the queue has closed. */
static bool await_success(struct ibv_cq *cq, struct ibv_wc *completion)
{
    int count;

    while (!(count = ibv_poll_cq(cq, 1, completion)) &&
           !poll(&(struct pollfd){id->channel->fd, POLLIN, 0}, 1, 2))
        continue;
    return count > 0 && completion->status == IBV_WC_SUCCESS;
}

static void send_capsule(const char *text)
{
    size_t bytes = decode(memory.capsule, CAPSULE_BYTES, text);
    struct ibv_wc completion;

    require(rdma_post_send(id, NULL, memory.capsule, bytes, region, IBV_SEND_SIGNALED) == 0,
            "send");
    puts(await_success(id->send_cq, &completion) ? "true" : "false");
}

static void await_answer(void)
{
    struct ibv_wc completion;

    if (!await_success(id->recv_cq, &completion)) {
        puts("null");
        return;
    }
    struct nvme_cqe *answer =
        memory.answers + (completion.wr_id - (uintptr_t)memory.answers) / sizeof(*answer);
    print_bytes(answer, sizeof(*answer));
    expect_answer(answer);
}

static void obey(char *line)
{
    const char *verb = strsep(&line, " \n"), *argument = strsep(&line, "\n") ?: "";

    if (strcmp(verb, "put") == 0)
        printf("%zu\n", decode(memory.data, DATA_BYTES, argument));
    else if (strcmp(verb, "get") == 0)
        print_bytes(memory.data, strtoul(argument, NULL, 10));
    else if (strcmp(verb, "send") == 0)
        send_capsule(argument);
    else
        await_answer();
}

int main(int argc, char **argv)
{
    static char line[2 * DATA_BYTES + 16];

    require(argc == 3, "usage");
    setlinebuf(stdout);
    prepare(argv[1]);
    bool is_connected = connect_with(argv[2]);
    while (is_connected && fgets(line, sizeof(line), stdin))
        obey(line);
    _exit(0); /* as a host that dies would */
}
