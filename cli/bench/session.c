#include "cli/bench/session.h"

#include <fcntl.h>

#include "cli/output/terminal.h"
#include "common/text.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/mapping.h"

int session_begin(struct session *session, struct bench *bench, enum fused_reads fused_reads)
{
    struct client_error *error = &bench->call->error;

    *session = (struct session){
        .bench = bench,
        .request = {bench->key,
                    {bench->protocol->name, .dedicated = true},
                    .traffic_class = bench->traffic_class,
                    .fused_reads = fused_reads,
                    .notify = terminal_plain_note,
                    .warn = terminal_plain_note},
        .target = {-1, bench->size_bytes, &bench->contents, bench->is_interrupted},
    };
    int r = bench_check_signal(bench)
                ?: mapping_attach_unmanaged(&session->request, &session->attachment, error);
    if (r < 0)
        return r;
    session->offered.count =
        bench->protocol->driver->paths->list(&session->attachment, session->offered.paths);
    return session->offered.count ? 0 : client_fail(error, -EPROTO, "the API offers no path");
}

/* Each attachment lists the paths anew, and perhaps in another order. */
static int choose_paths(struct session *session, const struct path_list *wanted,
                        struct error *error)
{
    const struct path_operations *operations = session->bench->protocol->driver->paths;
    const struct path_list *offered = &session->offered;
    unsigned chosen = 0;

    for (unsigned i = 0; i < wanted->count; i++) {
        const char *address = wanted->paths[i].address;
        unsigned place = 0;
        while (place < offered->count && !text_equals(offered->paths[place].address, address))
            place++;
        if (place == offered->count || offered->paths[place].is_down)
            return error_set(error, -EHOSTUNREACH, "the storage node's listener at %s is down",
                             address);
        chosen |= 1U << place;
    }
    if (operations->choose && operations->choose(&session->attachment, chosen) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    return 0;
}

/* A device's name can pass to another volume, but not while the device is open. So this checks
 * whose it is after the open, and nothing is written before that. */
static int open_device(struct session *session, struct error *error)
{
    const char *id = session->attachment.id;
    struct device *device = &session->device, opened;
    int r = device_find(id, (struct session_filter){0}, device, error);

    if (r <= 0)
        return r ?: error_set(error, -EIO, "the device vanished as soon as it was mapped");
    AUTO(close_fd) int fd = block_device_open(&device->disk, O_RDWR | O_DIRECT | O_EXCL, error);
    if (fd < 0)
        return fd;
    if (!device->driver->inspect(&device->disk, id, &opened))
        return error_set(error, -EIO, "%s is no longer the scratch volume", device->disk.node);
    session->target.fd = move_fd(&fd);
    return 0;
}

int session_open(struct session *session, const struct path_list *wanted, struct error *error)
{
    struct client_error cause;
    int r = choose_paths(session, wanted, error);

    if (r < 0)
        return r;
    r = mapping_map_unmanaged(&session->request, &session->attachment, &cause);
    if (r < 0)
        return error_set(error, r, "%s", cause.message.text);
    r = open_device(session, error);
    if (r < 0)
        return r;
    session->path_count = session->device.driver->paths->observe(&session->device, session->paths);
    bool takes_one =
        session->device.driver->paths == &nvme_path_operations && !nvme_has_native_multipath();
    if (session->path_count != (takes_one ? 1 : wanted->count))
        return error_set(error, -EIO, "the kernel has connected %u of %u paths",
                         session->path_count, wanted->count);
    return 0;
}

int session_count_traffic(const struct session *session, uint64_t least_bytes, json_t *traffic,
                          struct error *error)
{
    struct kernel_path paths[PATHS_MAX] = {0};
    uint64_t read_sum = 0, written_sum = 0;
    int r = 0;

    session->device.driver->paths->observe(&session->device, paths);
    for (unsigned i = 0; i < session->path_count; i++) {
        const struct kernel_path *before = &session->paths[i], *after = &paths[i];
        if (!after->is_connected || after->connection != before->connection ||
            !text_equals(after->addresses, before->addresses)) {
            r = r
                    ?: error_set(error, -EIO, "the path %s has lost its connection under load",
                                 before->addresses);
            continue;
        }
        json_int_t read_bytes = after->read_bytes - before->read_bytes;
        json_int_t written_bytes = after->written_bytes - before->written_bytes;
        json_array_append_new(
            traffic, json_pack("{ss? ss? sb sI sI}", "addresses", text_if_any(after->addresses),
                               "rdma_port", text_if_any(after->rdma_port), "tls", after->has_tls,
                               "read_bytes", read_bytes, "written_bytes", written_bytes));
        read_sum += read_bytes;
        written_sum += written_bytes;
    }
    if (r == 0 && MIN(read_sum, written_sum) < least_bytes)
        return error_set(error, -EIO, "the kernel has counted less data on the path than was sent");
    return r;
}

void session_abandon(const struct session *session)
{
    const struct path_operations *operations = session->bench->protocol->driver->paths;

    if (session->target.fd >= 0 && operations->abandon)
        operations->abandon(&session->device);
}

int session_end(struct session *session, int result)
{
    struct client_error cause;
    int r = 0;

    close_fd(&session->target.fd);
    if (session->attachment.document)
        r = mapping_discard(&session->request, session->attachment.document, &cause);
    attachment_done(&session->attachment);
    if (r < 0 && result >= 0)
        session->bench->call->error = cause;
    return result < 0 ? result : r;
}
