#include "blockd/frontend/nbd/negotiate.h"

#include <errno.h>
#include <string.h>

enum {
    EXPORT_NAME_PADDING = 124
};

/* An option that is being read and answered. Reading past its end gives zeros and sets
 * `overrun`. */
struct exchange {
    struct nbd_negotiation *negotiation;
    uint32_t option;
    const uint8_t *data;
    size_t left;
    bool overrun;
};

static const uint8_t *take_bytes(struct exchange *exchange, size_t count)
{
    const uint8_t *bytes = exchange->data;

    if (count > exchange->left) {
        exchange->overrun = true;
        return NULL;
    }
    exchange->data += count;
    exchange->left -= count;
    return bytes;
}

static uint32_t take_number(struct exchange *exchange, unsigned width)
{
    const uint8_t *bytes = take_bytes(exchange, width);
    uint32_t number = 0;

    for (unsigned i = 0; bytes && i < width; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* Text that is too long or holds a NUL can name nothing, and comes out empty. */
static void take_text(struct exchange *exchange, size_t length, char text[NBD_NAME_SIZE])
{
    const uint8_t *bytes = take_bytes(exchange, length);

    memset(text, 0, NBD_NAME_SIZE);
    if (bytes && length < NBD_NAME_SIZE && !memchr(bytes, '\0', length))
        memcpy(text, bytes, length);
}

static bool is_used_up(const struct exchange *exchange)
{
    return !exchange->overrun && !exchange->left;
}

static uint8_t *reserve(struct nbd_negotiation *negotiation, size_t count)
{
    assert(negotiation->reply_bytes + count <= sizeof(negotiation->reply));
    negotiation->reply_bytes += count;
    return negotiation->reply + negotiation->reply_bytes - count;
}

static void put(struct nbd_negotiation *negotiation, uint64_t number, unsigned width)
{
    nbd_put(reserve(negotiation, width), number, width);
}

static void put_text(struct nbd_negotiation *negotiation, const char *text)
{
    for (; *text; text++)
        put(negotiation, *text, 1);
}

static void begin_reply(struct exchange *exchange, uint32_t type, size_t bytes)
{
    put(exchange->negotiation, NBD_OPTION_REPLY_MAGIC, 8);
    put(exchange->negotiation, exchange->option, 4);
    put(exchange->negotiation, type, 4);
    put(exchange->negotiation, bytes, 4);
}

static enum nbd_next acknowledge(struct exchange *exchange, enum nbd_next next)
{
    begin_reply(exchange, NBD_REP_ACK, 0);
    return next;
}

static enum nbd_next refuse(struct exchange *exchange, uint32_t error, const char *message)
{
    begin_reply(exchange, error, strlen(message));
    put_text(exchange->negotiation, message);
    return NBD_NEXT_OPTION;
}

static enum nbd_next refuse_malformed(struct exchange *exchange)
{
    return refuse(exchange, NBD_REP_ERR_INVALID, "the option is malformed or out of turn");
}

/* A flush covers the volume's one file, whichever connection wrote, so multi-conn is safe. */
static void put_export(struct nbd_negotiation *negotiation)
{
    unsigned flags = NBD_EXPORT_HAS_FLAGS | NBD_EXPORT_MULTI_CONN | NBD_EXPORT_FLUSH;

    if (negotiation->structured)
        flags |= NBD_EXPORT_DF;
    if (negotiation->export.read_only)
        flags |= NBD_EXPORT_READ_ONLY;
    else
        flags |= NBD_EXPORT_FUA | NBD_EXPORT_TRIM | NBD_EXPORT_WRITE_ZEROES | NBD_EXPORT_FAST_ZERO;
    put(negotiation, negotiation->export.size_bytes, 8);
    put(negotiation, flags, 2);
}

static enum nbd_next choose(struct nbd_negotiation *negotiation, const char *name)
{
    negotiation->allocation &= strcmp(name, negotiation->context_name) == 0;
    return NBD_NEXT_TRANSMISSION;
}

/* NBD_OPT_EXPORT_NAME, the old way to choose an export. It has no reply for a failure. */
static enum nbd_next take_export_name(struct exchange *exchange)
{
    struct nbd_negotiation *negotiation = exchange->negotiation;
    char name[NBD_NAME_SIZE];

    take_text(exchange, exchange->left, name);
    if (negotiation->find(negotiation, name) < 0)
        return NBD_NEXT_CLOSE;
    put_export(negotiation);
    if (!negotiation->no_zeroes)
        memset(reserve(negotiation, EXPORT_NAME_PADDING), 0, EXPORT_NAME_PADDING);
    return choose(negotiation, name);
}

/* The block sizes are sent whether or not they were asked for, since they are enforced. */
static enum nbd_next take_info(struct exchange *exchange)
{
    struct nbd_negotiation *negotiation = exchange->negotiation;
    char name[NBD_NAME_SIZE];

    take_text(exchange, take_number(exchange, 4), name);
    take_bytes(exchange, 2 * take_number(exchange, 2));
    if (!is_used_up(exchange))
        return refuse_malformed(exchange);
    int r = negotiation->find(negotiation, name);
    if (r == -EUSERS)
        return refuse(exchange, NBD_REP_ERR_POLICY, "there are too many connections");
    if (r == -EDQUOT)
        return refuse(exchange, NBD_REP_ERR_POLICY, "the tenant's quota of sessions is used up");
    if (r < 0)
        return refuse(exchange, NBD_REP_ERR_UNKNOWN, "there is no such export, or it was detached");

    begin_reply(exchange, NBD_REP_INFO, 12);
    put(negotiation, NBD_INFO_EXPORT, 2);
    put_export(negotiation);
    begin_reply(exchange, NBD_REP_INFO, 14);
    put(negotiation, NBD_INFO_BLOCK_SIZE, 2);
    put(negotiation, negotiation->export.block_bytes, 4);
    put(negotiation, NBD_PREFERRED_BLOCK_BYTES, 4);
    put(negotiation, NBD_MAX_PAYLOAD_BYTES, 4);
    return acknowledge(exchange, exchange->option == NBD_OPT_GO ? choose(negotiation, name)
                                                                : NBD_NEXT_OPTION);
}

/* Every export has the same context, so the answer does not tell whether the named export
 * exists. */
static enum nbd_next take_contexts(struct exchange *exchange)
{
    struct nbd_negotiation *negotiation = exchange->negotiation;
    bool listing = exchange->option == NBD_OPT_LIST_META_CONTEXT;
    char name[NBD_NAME_SIZE], query[NBD_NAME_SIZE];

    take_text(exchange, take_number(exchange, 4), name);
    uint32_t count = take_number(exchange, 4);
    bool matched = listing && !count;
    for (; count && !exchange->overrun; count--) {
        take_text(exchange, take_number(exchange, 4), query);
        matched |=
            strcmp(query, NBD_ALLOCATION_CONTEXT) == 0 || (listing && strcmp(query, "base:") == 0);
    }
    bool valid = is_used_up(exchange) && (listing || negotiation->structured);
    if (!listing) {
        negotiation->allocation = valid && matched;
        memcpy(negotiation->context_name, name, sizeof(name));
    }
    if (!valid)
        return refuse_malformed(exchange);
    if (matched) {
        begin_reply(exchange, NBD_REP_META_CONTEXT, 4 + strlen(NBD_ALLOCATION_CONTEXT));
        put(negotiation, listing ? 0 : NBD_ALLOCATION_CONTEXT_ID, 4);
        put_text(negotiation, NBD_ALLOCATION_CONTEXT);
    }
    return acknowledge(exchange, NBD_NEXT_OPTION);
}

/* Nothing that was agreed in the clear carries over. */
static enum nbd_next take_starttls(struct exchange *exchange)
{
    struct nbd_negotiation *negotiation = exchange->negotiation;

    if (exchange->left || negotiation->tls_active)
        return refuse_malformed(exchange);
    negotiation->structured = negotiation->allocation = false;
    negotiation->tls_active = true;
    return acknowledge(exchange, NBD_NEXT_TLS);
}

static enum nbd_next dispatch(struct exchange *exchange)
{
    switch (exchange->option) {
    case NBD_OPT_EXPORT_NAME:
        return take_export_name(exchange);
    case NBD_OPT_LIST: /* always empty, since the names are credentials */
        return exchange->left ? refuse_malformed(exchange) : acknowledge(exchange, NBD_NEXT_OPTION);
    case NBD_OPT_INFO:
    case NBD_OPT_GO:
        return take_info(exchange);
    case NBD_OPT_STRUCTURED_REPLY:
        if (exchange->left)
            return refuse_malformed(exchange);
        exchange->negotiation->structured = true;
        return acknowledge(exchange, NBD_NEXT_OPTION);
    case NBD_OPT_LIST_META_CONTEXT:
    case NBD_OPT_SET_META_CONTEXT:
        return take_contexts(exchange);
    default:
        return refuse(exchange, NBD_REP_ERR_UNSUP, "");
    }
}

enum nbd_next nbd_take_option(struct nbd_negotiation *negotiation, uint32_t option,
                              const uint8_t *data, size_t bytes)
{
    struct exchange exchange = {negotiation, option, data, bytes, false};

    negotiation->reply_bytes = 0;
    if (option == NBD_OPT_ABORT)
        return acknowledge(&exchange, NBD_NEXT_CLOSE);
    if (option == NBD_OPT_STARTTLS)
        return take_starttls(&exchange);
    if (negotiation->tls_active || !negotiation->tls_required)
        return dispatch(&exchange);
    if (option == NBD_OPT_EXPORT_NAME)
        return NBD_NEXT_CLOSE;
    return refuse(&exchange, NBD_REP_ERR_TLS_REQD, "use TLS with the attachment's pre-shared key");
}

void nbd_greet(struct nbd_negotiation *negotiation)
{
    negotiation->reply_bytes = 0;
    put(negotiation, NBD_GREETING_MAGIC, 8);
    put(negotiation, NBD_OPTION_MAGIC, 8);
    put(negotiation, NBD_HANDSHAKE_FIXED_NEWSTYLE | NBD_HANDSHAKE_NO_ZEROES, 2);
}

enum nbd_next nbd_take_client_flags(struct nbd_negotiation *negotiation, uint32_t flags)
{
    negotiation->reply_bytes = 0;
    negotiation->no_zeroes = flags & NBD_HANDSHAKE_NO_ZEROES;
    return flags & ~(NBD_HANDSHAKE_FIXED_NEWSTYLE | NBD_HANDSHAKE_NO_ZEROES) ? NBD_NEXT_CLOSE
                                                                             : NBD_NEXT_OPTION;
}
