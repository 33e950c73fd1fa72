#include "host/csi/grpc/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>

#include "common/net/bytes.h"
#include "common/os/job.h"

#define CONTENT_TYPE "application/grpc"

/* gRPC's header before each message. */
struct __attribute__((packed)) prefix {
    uint8_t is_compressed;
    uint32_t bytes; /* big-endian */
};

struct connection {
    struct dispatcher *dispatcher;
    int fd;
    nghttp2_session *session;
    struct list streams;
};

struct stream {
    struct list link;
    struct dispatcher *dispatcher;
    struct connection *connection; /* NULL once the stream has closed */
    int32_t id;
    bool is_grpc, has_ended;
    char *body;
    size_t body_bytes, sent_bytes;

    /* While the job is running, only its thread uses `call`. */
    struct job job;
    struct message finished;
    struct grpc_call call;
};

#define HEADER(name, value)                                                                        \
    ((nghttp2_nv){(uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value), 0})

static void stream_free(struct stream *stream)
{
    stream->dispatcher->call_count--;
    free(stream->body);
    free(stream->call.reply);
    free(stream);
}

static void stream_close(struct stream *stream)
{
    list_remove(&stream->link);
    stream->connection = NULL;
    stream->call.is_abandoned = true;
    if (!stream->job.is_running)
        stream_free(stream);
}

static void refuse(struct stream *stream, enum grpc_status status, const char *message)
{
    stream->call.status = status;
    error_format(&stream->call.message, "%s", message);
}

static ssize_t read_reply(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, UNUSED void *connection)
{
    struct stream *stream = source->ptr;
    const struct prefix prefix = {.bytes = htonl(stream->call.reply_bytes)};
    size_t at = stream->sent_bytes, total = sizeof(prefix) + stream->call.reply_bytes;
    bool is_prefix = at < sizeof(prefix);
    size_t count = MIN(room, (is_prefix ? sizeof(prefix) : total) - at);

    memcpy(buffer,
           is_prefix ? (const uint8_t *)&prefix + at : stream->call.reply + (at - sizeof(prefix)),
           count);
    stream->sent_bytes += count;
    if (stream->sent_bytes < total)
        return count;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (nghttp2_submit_trailer(session, id, &HEADER("grpc-status", "0"), 1) < 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return count;
}

/* `encoded` has room for three times the text. */
static void percent_encode(char *encoded, const char *text)
{
    *encoded = '\0';
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_plain = *c != '%' && *c <= '~' && (*c > ' ' || (*c == ' ' && c[1]));
        encoded += sprintf(encoded, is_plain ? "%c" : "%%%02X", *c);
    }
}

/* The response to a failed call has only headers, and no body. */
static void answer(struct stream *stream)
{
    const nghttp2_data_provider reply = {.source.ptr = stream, .read_callback = read_reply};
    nghttp2_session *session = stream->connection->session;
    char status[16], message[3 * sizeof(stream->call.message.text)];
    bool is_ok = stream->call.status == GRPC_OK;

    snprintf(status, sizeof(status), "%d", stream->call.status);
    percent_encode(message, stream->call.message.text);
    const nghttp2_nv headers[] = {HEADER(":status", stream->is_grpc ? "200" : "415"),
                                  HEADER("content-type", CONTENT_TYPE),
                                  HEADER("grpc-status", status), HEADER("grpc-message", message)};
    if (nghttp2_submit_response(session, stream->id, headers, is_ok ? 2 : ARRAY_COUNT(headers),
                                is_ok ? &reply : NULL) < 0)
        nghttp2_submit_rst_stream(session, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
}

static void finish(struct message *message)
{
    struct stream *stream = CONTAINER_OF(message, struct stream, finished);

    job_wait(&stream->job);
    if (stream->connection)
        answer(stream);
    else
        stream_free(stream);
}

static int run(struct job *job)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    struct dispatcher *dispatcher = stream->dispatcher;

    dispatcher->handle(dispatcher->context, &stream->call);
    mailbox_post(&dispatcher->finished, &stream->finished, finish);
    return 0;
}

static void start(struct stream *stream)
{
    const struct prefix *prefix = (const struct prefix *)stream->body;

    if (!stream->is_grpc) {
        refuse(stream, GRPC_INTERNAL, "the content type is not " CONTENT_TYPE);
    } else if (stream->body_bytes < sizeof(*prefix) ||
               ntohl(prefix->bytes) != stream->body_bytes - sizeof(*prefix)) {
        refuse(stream, GRPC_INTERNAL, "the request is not one whole message");
    } else if (prefix->is_compressed) {
        refuse(stream, GRPC_UNIMPLEMENTED, "compressed requests are not supported");
    } else {
        stream->call.request = (uint8_t *)stream->body + sizeof(*prefix);
        stream->call.request_bytes = ntohl(prefix->bytes);
        if (!job_start(&stream->job, run))
            refuse(stream, GRPC_UNAVAILABLE, "cannot start a thread for the call");
    }
}

/* NULL unless the stream's request is still coming in. */
static struct stream *find_incoming(nghttp2_session *session, int32_t id)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    return stream && !stream->has_ended ? stream : NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct connection *connection = context;
    struct dispatcher *dispatcher = connection->dispatcher;
    int32_t id = frame->hd.stream_id;

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct stream *stream =
        dispatcher->call_count < GRPC_CALLS_MAX ? malloc(sizeof(*stream)) : NULL;
    if (!stream)
        return nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_REFUSED_STREAM);
    *stream = (struct stream){.dispatcher = dispatcher, .connection = connection, .id = id};
    dispatcher->call_count++;
    list_append(&connection->streams, &stream->link);
    return nghttp2_session_set_stream_user_data(session, id, stream);
}

/* Both texts end with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     UNUSED size_t name_bytes, const uint8_t *value, UNUSED size_t value_bytes,
                     UNUSED uint8_t flags, UNUSED void *connection)
{
    struct stream *stream = find_incoming(session, frame->hd.stream_id);

    if (stream && strcmp((const char *)name, ":path") == 0)
        snprintf(stream->call.path, sizeof(stream->call.path), "%s", value);
    if (stream && strcmp((const char *)name, "content-type") == 0)
        stream->is_grpc = strncmp((const char *)value, CONTENT_TYPE, strlen(CONTENT_TYPE)) == 0;
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
                   size_t count, UNUSED void *connection)
{
    struct stream *stream = find_incoming(session, id);

    if (!stream || !count || stream->call.status != GRPC_OK)
        return 0;
    bool fits = stream->body_bytes + count <= sizeof(struct prefix) + GRPC_REQUEST_MAX_BYTES;
    if (!fits || !bytes_append(&stream->body, &stream->body_bytes, data, count))
        refuse(stream, GRPC_RESOURCE_EXHAUSTED,
               fits ? "out of memory" : "the request has over 128 KiB");
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, UNUSED void *connection)
{
    struct stream *stream = find_incoming(session, frame->hd.stream_id);
    bool may_end = frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS;

    if (!stream || !may_end || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    stream->has_ended = true;
    if (stream->call.status == GRPC_OK)
        start(stream);
    if (!stream->job.is_running)
        answer(stream);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, UNUSED uint32_t code,
                    UNUSED void *connection)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    if (stream)
        stream_close(stream);
    return 0;
}

static ssize_t on_send(UNUSED nghttp2_session *session, const uint8_t *data, size_t count,
                       UNUSED int flags, void *context)
{
    const struct connection *connection = context;
    ssize_t sent = send(connection->fd, data, count, MSG_NOSIGNAL);

    if (sent < 0)
        return errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
    return sent;
}

static int open_session(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int r = nghttp2_session_callbacks_new(&callbacks) ?: nghttp2_option_new(&option);

    if (r == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
        /* Go's clients can send the socket's path as :authority, which HTTP forbids. So switch off
         * nghttp2's checks of HTTP messages. */
        nghttp2_option_set_no_http_messaging(option, true);
        nghttp2_option_set_no_closed_streams(option, true);
        r = nghttp2_session_server_new2(&connection->session, callbacks, connection, option);
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry streams = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                            GRPC_CALLS_MAX};
    return r ?: nghttp2_submit_settings(connection->session, 0, &streams, 1);
}

struct connection *connection_new(struct dispatcher *dispatcher, int fd)
{
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection) {
        close(fd);
        return NULL;
    }
    *connection = (struct connection){dispatcher, .fd = fd};
    list_init(&connection->streams);
    if (open_session(connection) == 0)
        return connection;
    connection_free(connection);
    return NULL;
}

void connection_free(struct connection *connection)
{
    nghttp2_session_del(connection->session);
    list_for_each (struct stream, stream, &connection->streams, link)
        stream_close(stream);
    close(connection->fd);
    free(connection);
}

struct pollfd connection_interest(const struct connection *connection)
{
    short writes = nghttp2_session_want_write(connection->session) ? POLLOUT : 0;

    return (struct pollfd){connection->fd, .events = POLLIN | writes};
}

bool connection_work(struct connection *connection)
{
    nghttp2_session *session = connection->session;
    uint8_t buffer[16 * 1024];
    ssize_t count = read(connection->fd, buffer, sizeof(buffer));

    if (count == 0 || (count < 0 && errno != EAGAIN) ||
        (count > 0 && nghttp2_session_mem_recv(session, buffer, count) < 0))
        return false;
    return nghttp2_session_send(session) == 0 &&
           (nghttp2_session_want_read(session) || nghttp2_session_want_write(session));
}
