#include "tests/fuzz/fake_volume.h"

#include "tests/fuzz/fuzz.h"

struct attachment fake_attachment;
static struct store_io *held[1024];
static size_t held_count;

static void hold(UNUSED struct store *store, UNUSED struct ring *ring, struct store_io *io)
{
    assert(held_count < ARRAY_COUNT(held));
    assert(fake_attachment.mode != ACCESS_READ_ONLY || !store_op_changes(io->op));
    assert(io->op == STORE_FLUSH ||
           (io->bytes && (io->offset | io->bytes) % 512 == 0 && io->offset < FAKE_VOLUME_BYTES &&
            io->offset + io->bytes <= FAKE_VOLUME_BYTES));
    held[held_count++] = io;
}

bool fake_volume_run(void)
{
    bool had_any = held_count;

    while (held_count) {
        struct store_io *io = held[--held_count];
        /* The ends are enough to prove the bounds, and large reads would slow it down. */
        if (io->op == STORE_READ || io->op == STORE_WRITE)
            ((char *)io->data)[0] = ((char *)io->data)[io->bytes - 1] = 0;
        if (io->op == STORE_MAP)
            *(struct store_extent *)io->data = (struct store_extent){io->bytes, true};
        io->extent_count = 1;
        io->sync_failed = false;
        io->done(io, 0);
    }
    return throttle_run(fake_attachment.port) || had_any;
}

void fake_volume_set_up(void)
{
    static struct store store = {.submit = hold};
    static struct volume volume = {
        .size_bytes = FAKE_VOLUME_BYTES, .block_bytes = 512, .store = &store};
    static struct throttle throttle;
    static struct throttle_port port;
    static struct qos_tenant tenant;

    fake_attachment = (struct attachment){.id = "att", .volume = &volume, .device_id = 1};
    throttle_init(&throttle);
    throttle_port_init(&port, &throttle, NULL);
    port.now_ns = monotonic_ns();
    attachment_prepare(&fake_attachment, &port);
    qos_tenant_init(&tenant);
    int r = qos_volume_add(&volume.qos, throttle.pools, &tenant, port.now_ns);
    assert(r == 0);
}
