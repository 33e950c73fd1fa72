#include "cli/image/transfer.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "cli/output/table.h"
#include "cli/output/terminal.h"
#include "common/clock.h"
#include "common/os/signals.h"
#include "common/units.h"
#include "common/zeros.h"

enum {
    POLL_MS = 200, /* a signal does not wake libnbd */
    RETRY_MS = 500,
    OUTAGE_MINUTES = 10, /* as long as the agent and qemu wait */
    ANSWER_MINUTES = 60, /* for a node that is alive, and may be throttling */
    SILENCE_MS = 5000,
    MINUTE_MS = 60 * 1000,
    STATUS_BYTES = GIB,
};

/* The times of one wait, for the answers to a chunk or to a block status request. */
struct wait {
    uint64_t start_ms;
    uint64_t quiet_since_ms;
};

static volatile sig_atomic_t interrupted;

/* The signal may come just before a read or write that then blocks. So an alarm follows every
 * second, to interrupt that call. */
static void note_signal(UNUSED int number)
{
    interrupted = true;
    alarm(1);
}

struct transfer transfer_init(struct invocation *call, const char *attachment_name)
{
    catch_ending_signals(note_signal);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = note_signal}, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return (struct transfer){
        .call = call,
        .key = {&call->client, call->tenant, call->operand, .name = attachment_name},
    };
}

int transfer_check_signal(struct transfer *transfer)
{
    return interrupted ? client_fail(&transfer->call->error, -EINTR, "interrupted") : 0;
}

int transfer_attach(struct transfer *transfer, const char *mode)
{
    const struct attachment_settings settings = {.protocol = "nbd", .mode = mode};

    return attachment_create(&transfer->key, &settings, &transfer->attachment,
                             &transfer->call->error);
}

int transfer_connect(struct transfer *transfer)
{
    struct client_error *error = &transfer->call->error;
    int r = nbd_attachment_connect(&transfer->attachment, FOR_LIBNBD, &transfer->handle,
                                   &error->message);

    if (r < 0)
        return r;
    transfer->progress.total_bytes = transfer->size_bytes = nbd_get_size(transfer->handle);
    transfer->chunks = calloc(TRANSFER_CHUNKS, sizeof(*transfer->chunks));
    return transfer->chunks ? 0 : client_fail(error, -ENOMEM, "out of memory");
}

int transfer_end(struct transfer *transfer, int result)
{
    struct client_error *error = &transfer->call->error, cause;
    int r = 0;

    signal(SIGALRM, SIG_IGN);
    progress_end(&transfer->progress);
    nbd_attachment_close(&transfer->handle);
    free(transfer->chunks);
    if (transfer->attachment.created && transfer->attachment.id)
        r = attachment_delete(&transfer->key, transfer->attachment.id, &cause);
    attachment_done(&transfer->attachment);
    if (r < 0)
        error_format(&error->message,
                     "%s; finish with `berthctl volume detach %s --name %s`, since %s",
                     result < 0 ? error->message.text : "all data was copied", transfer->key.volume,
                     transfer->key.name, cause.message.text);
    return result < 0 ? result : r;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libnbd's signature
static int note_answer(void *argument, int *failure)
{
    struct chunk *chunk = argument;

    chunk->unanswered--;
    chunk->failure = chunk->failure ?: *failure;
    return 1;
}

nbd_completion_callback chunk_request(struct chunk *chunk)
{
    chunk->unanswered++;
    return (nbd_completion_callback){.callback = note_answer, .user_data = chunk};
}

static bool is_out_of_reach(int result)
{
    return result == -ENOTCONN || result == -ECONNRESET || result == -ETIMEDOUT ||
           result == -EAGAIN;
}

/* Only the API can tell a detach from an outage, and it has the new URIs after a failover. */
static int refresh_attachment(struct transfer *transfer, struct client_error *error)
{
    int r = attachment_fetch(&transfer->key, transfer->attachment.id, &transfer->attachment, error);

    if (r == -ENOENT || r == -ENODATA)
        return client_fail(error, -ECANCELED, "its attachment to %s has been detached",
                           transfer->key.volume);
    return r;
}

static int try_to_reconnect(struct transfer *transfer)
{
    struct client_error *error = &transfer->call->error;
    int r = refresh_attachment(transfer, error);

    /* While the API or its gateway is in trouble, the known URIs may still work. */
    if (r < 0 && !is_out_of_reach(r) && r != -EREMOTEIO && r != -EPROTO)
        return r;
    *error = (struct client_error){0};
    return nbd_attachment_connect(&transfer->attachment, FOR_LIBNBD, &transfer->handle,
                                  &error->message);
}

/* Call it after a failure to reach the node. Returns 0, or `failure` once the outage has lasted too
 * long. */
static int check_outage_timeout(struct transfer *transfer, int failure)
{
    if (!transfer->give_up_ms)
        transfer->give_up_ms = monotonic_ms() + (uint64_t)OUTAGE_MINUTES * MINUTE_MS;
    if (monotonic_ms() < transfer->give_up_ms)
        return 0;
    return client_add_context(&transfer->call->error, failure,
                              "the storage node has been away for %d minutes", OUTAGE_MINUTES);
}

static void report_outage(struct transfer *transfer)
{
    if (transfer->has_reported_outage)
        return;
    progress_end(&transfer->progress);
    terminal_note("waiting up to %d minutes for the storage node", OUTAGE_MINUTES);
    transfer->has_reported_outage = true;
}

static void end_outage(struct transfer *transfer)
{
    transfer->give_up_ms = 0;
    transfer->has_reported_outage = false;
}

static int reconnect(struct transfer *transfer)
{
    int r = -ENOTCONN;

    nbd_attachment_close(&transfer->handle);
    transfer->reconnects++;
    while (is_out_of_reach(r)) {
        if (check_outage_timeout(transfer, r) < 0)
            return r;
        poll(NULL, 0, RETRY_MS);
        r = transfer_check_signal(transfer) ?: try_to_reconnect(transfer);
        if (is_out_of_reach(r))
            report_outage(transfer);
    }
    return r;
}

static int64_t request_again(struct transfer *transfer)
{
    int64_t result = 0;

    for (size_t i = 0; result >= 0 && i < TRANSFER_CHUNKS; i++) {
        struct chunk *chunk = &transfer->chunks[i];
        chunk->unanswered = chunk->failure = 0;
        if (chunk->is_pending)
            result = transfer->request(transfer->handle, chunk);
    }
    return result;
}

int transfer_check(struct transfer *transfer, int64_t libnbd_result)
{
    struct client_error *error = &transfer->call->error;

    for (; libnbd_result < 0; libnbd_result = request_again(transfer)) {
        const char *cause = nbd_get_error();
        if (!nbd_aio_is_dead(transfer->handle) && !nbd_aio_is_closed(transfer->handle))
            return client_fail(error, -EIO, "IO on the volume failed: %s", cause);
        int r =
            client_fail(error, -ECONNRESET, "the connection to the storage node broke: %s", cause);
        if (!transfer->request || (r = reconnect(transfer)) < 0)
            return r;
    }
    return transfer_check_signal(transfer);
}

/* Reconnects to the volume's new node. A write that is held up on the old connection does no harm:
 * an import writes only one content to each place, and its detach is a fence. That is not true of
 * zeroing, so `request` is unset while the volume is zeroed, and this fails. */
static int follow_volume(struct transfer *transfer)
{
    int r = client_fail(&transfer->call->error, -ECONNRESET, "%s has moved to another storage node",
                        transfer->key.volume);

    if (!transfer->request || (r = reconnect(transfer)) < 0)
        return r;
    return transfer_check(transfer, request_again(transfer));
}

/* Throttling never delays a handshake, so a second connection tells a slow node from a dead one. */
static int probe_node(struct transfer *transfer)
{
    AUTO(nbd_attachment_close) struct nbd_handle *probe = NULL;
    int r = nbd_attachment_connect(&transfer->attachment, FOR_LIBNBD, &probe,
                                   &transfer->call->error.message);

    if (r == 0) {
        end_outage(transfer);
        return 0;
    }
    report_outage(transfer);
    return check_outage_timeout(transfer, r);
}

/* Finds out why the node has not answered for a while. The connection is open and may yet answer,
 * so trouble with the API is no reason to give up. The node is probed first, because a silent node
 * also delays the API's answer for long, unless a failover has happened by then. */
static int diagnose_silence(struct transfer *transfer, const struct wait *wait)
{
    struct client_error *error = &transfer->call->error, cause = {0};
    json_auto_t *old_uris = json_deep_copy(json_object_get(transfer->attachment.details, "uris"));
    int probed = probe_node(transfer), r = transfer_check_signal(transfer);

    if (r < 0)
        return r;
    if (refresh_attachment(transfer, &cause) == -ECANCELED)
        return client_fail(error, -ECANCELED, "%s", cause.message.text);
    if (!json_equal(old_uris, json_object_get(transfer->attachment.details, "uris")))
        return follow_volume(transfer);
    if (probed < 0)
        return probed;
    if (monotonic_ms() - wait->start_ms >= (uint64_t)ANSWER_MINUTES * MINUTE_MS)
        return client_fail(error, -ETIMEDOUT,
                           "the storage node has left a request unanswered for %d minutes; check "
                           "the health of the pool, and the QoS of %s",
                           ANSWER_MINUTES, transfer->key.volume);
    return 0;
}

static struct wait wait_begin(void)
{
    return (struct wait){monotonic_ms(), monotonic_ms()};
}

static int wait_a_moment(struct transfer *transfer, struct wait *wait)
{
    int events = nbd_poll(transfer->handle, POLL_MS);
    int r = transfer_check(transfer, events);

    if (r < 0 || (events == 0 && monotonic_ms() - wait->quiet_since_ms < SILENCE_MS))
        return r;
    if (events == 0)
        r = diagnose_silence(transfer, wait);
    wait->quiet_since_ms = monotonic_ms();
    return r;
}

int transfer_send(struct transfer *transfer, struct chunk *chunk)
{
    chunk->is_pending = true;
    return transfer_check(transfer, transfer->request(transfer->handle, chunk));
}

int transfer_await(struct transfer *transfer, struct chunk *chunk)
{
    struct wait wait = wait_begin();
    bool has_asked = chunk->is_pending || chunk->unanswered;
    int r = transfer_check_signal(transfer);

    /* libnbd gives ENOTCONN to the requests of a connection that has broken. */
    while (r == 0 && (chunk->unanswered || chunk->failure == ENOTCONN))
        r = wait_a_moment(transfer, &wait);
    if (r < 0)
        return r;
    if (chunk->failure)
        return client_fail(&transfer->call->error, -EIO, "IO on the volume failed: %s",
                           strerror(chunk->failure));
    if (has_asked)
        end_outage(transfer);
    chunk->is_pending = false;
    return 0;
}

/* Moves the start of the range to the first data, and its end behind that data. If there is no
 * data, the range ends up empty. */
// NOLINTBEGIN(readability-non-const-parameter): libnbd's signature
static int note_extents(void *argument, UNUSED const char *context, UNUSED uint64_t offset,
                        uint32_t *entries, size_t count, UNUSED int *failure)
// NOLINTEND(readability-non-const-parameter)
{
    uint64_t *range = argument;

    for (size_t i = 0; i + 1 < count && range[0] == range[1]; i += 2) {
        range[1] += entries[i];
        if (entries[i + 1] & LIBNBD_STATE_ZERO)
            range[0] = range[1];
    }
    return 0;
}

int find_data_once(struct nbd_handle *handle, uint64_t size_bytes, uint64_t range[2])
{
    nbd_extent_callback callback = {.callback = note_extents, .user_data = range};

    return nbd_block_status(handle, MIN(size_bytes - range[0], STATUS_BYTES), range[0], callback,
                            LIBNBD_CMD_FLAG_REQ_ONE);
}

/* Like find_data_once(), but on the volume. Returns 1 once the request is answered, or 0 if a
 * reconnect has lost it. */
static int ask_for_data(struct transfer *transfer, struct wait *wait, uint64_t range[2])
{
    nbd_extent_callback callback = {.callback = note_extents, .user_data = range};
    unsigned reconnects = transfer->reconnects;
    int64_t cookie =
        nbd_aio_block_status(transfer->handle, MIN(transfer->size_bytes - range[0], STATUS_BYTES),
                             range[0], callback, NBD_NULL_COMPLETION, LIBNBD_CMD_FLAG_REQ_ONE);
    int r = transfer_check(transfer, cookie);

    while (r == 0 && transfer->reconnects == reconnects) {
        int completed = nbd_aio_command_completed(transfer->handle, cookie);
        if (completed > 0)
            return 1;
        r = completed < 0 ? transfer_check(transfer, completed) : wait_a_moment(transfer, wait);
    }
    return r;
}

int transfer_find_data(struct transfer *transfer, uint64_t *start, uint64_t *end)
{
    uint64_t range[2] = {*start, *start};
    struct wait wait = wait_begin();
    int r = 0;

    while (r >= 0 && range[0] == range[1] && range[0] < transfer->size_bytes) {
        r = ask_for_data(transfer, &wait, range);
        if (r > 0) {
            end_outage(transfer);
            wait = wait_begin();
        }
    }
    *start = range[0];
    *end = range[1];
    return MIN(r, 0);
}

size_t chunk_find_data(const struct chunk *chunk, size_t *start)
{
    while (*start < chunk->bytes && is_all_zeros(chunk->data + *start, TRANSFER_BLOCK_BYTES))
        *start += TRANSFER_BLOCK_BYTES;
    size_t end = *start;
    while (end < chunk->bytes && !is_all_zeros(chunk->data + end, TRANSFER_BLOCK_BYTES))
        end += TRANSFER_BLOCK_BYTES;
    return end - *start;
}

void transfer_report(const struct transfer *transfer, const char *verb)
{
    char size[SIZE_TEXT_SIZE], data[SIZE_TEXT_SIZE];
    json_auto_t *result = json_pack("{s:I, s:I}", "size_bytes", (json_int_t)transfer->size_bytes,
                                    "data_bytes", (json_int_t)transfer->data_bytes);

    if (transfer->call->json)
        json_print(result);
    else
        terminal_note("%s %s: %s, of which %s is data", verb, transfer->key.volume,
                      format_size(size, transfer->size_bytes),
                      format_size(data, transfer->data_bytes));
}
