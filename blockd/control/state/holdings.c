#include "blockd/control/state/holdings.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "blockd/control/state/tenants.h"
#include "blockd/frontend/nvme_tcp/server.h"
#include "common/index.h"
#include "common/log.h"
#include "common/text.h"
#include "quota/last_quarter.h"

/* These descriptors have bounds of their own. */
enum {
    /* The connections of berth-api, the files that its requests open, the workers, the database,
     * and the clients that have yet to authenticate. */
    NODE_DESCRIPTORS = 4 * HTTP_CONNECTIONS_MAX,
    POOL_DESCRIPTORS = 640, /* two for each copy, and one for each file that is being freed */
};

enum {
    MEMORY_PARTS = 4 /* the transports' buffers may take the other three */
};

struct charge {
    char volume_id[ID_SIZE];
    struct holdings holdings;
};

/* With a low limit, the node does not get all that it may need, so that volumes can be attached. */
static uint64_t spare_descriptors(const struct options *options)
{
    uint64_t kept = NODE_DESCRIPTORS + POOL_DESCRIPTORS * options->pool_count +
                    (options->nbd_listener_count ? options->nbd_connections : 0) +
                    (options->nvme_tcp_listener_count ? NVME_TCP_MAX_NEGOTIATING : 0);
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < 2 * kept)
        log_warning("with a limit of %ju file descriptors, busy tenants can use them all up; raise "
                    "it to at least %" PRIu64 " with LimitNOFILE or `ulimit -Hn`",
                    (uintmax_t)limit.rlim_cur, 2 * kept);
    return limit.rlim_cur - MIN(kept, limit.rlim_cur / 2);
}

void holdings_init(struct node *node)
{
    const struct options *options = node->options;
    struct holdings_ledger *ledger = &node->holdings;
    uint64_t spare = spare_descriptors(options);
    uint64_t memory_part = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MEMORY_PARTS;
    bool has_rdma = false, has_tcp = options->nvme_tcp_listener_count;

    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++)
        has_rdma |= options->listener_counts[fabric] > 0;
    /* Volumes get half of the descriptors, and the transports share the rest. */
    uint64_t of_transport = spare / (has_rdma && has_tcp ? 4 : 2);
    ledger->rdma_paths = has_rdma ? of_transport : 0;
    ledger->tcp_connections =
        has_tcp ? MIN(of_transport, options->nvme_tcp_connections ?: UINT32_MAX) : 0;
    ledger->tcp_buffer_bytes = memory_part * (has_rdma ? 1 : MEMORY_PARTS - 1);
    ledger->limits.of[HOLDING_DESCRIPTORS] = spare - ledger->rdma_paths - ledger->tcp_connections;
    ledger->limits.of[HOLDING_MEMORY_BYTES] = memory_part;
}

void holdings_free(struct node *node)
{
    tdestroy(node->holdings.charges, free);
}

static unsigned count_attachments(const struct volume *volume)
{
    unsigned count = 0;

    list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
        count++;
    return count;
}

/* Each attachment is taken to have a session of its own. */
static struct holdings cost_of(const struct volume *volume, uint64_t size_bytes,
                               unsigned attachments)
{
    const struct pool_type *type = volume->slot->pool->type;
    uint64_t bytes =
        sizeof(*volume) + attachments * (sizeof(struct attachment) + sizeof(struct session)) +
        type->open_bytes + (type->bytes_per_open_byte ? size_bytes / type->bytes_per_open_byte : 0);

    if (!attachments)
        return (struct holdings){0};
    return (struct holdings){
        .of = {[HOLDING_DESCRIPTORS] = type->open_descriptors, [HOLDING_MEMORY_BYTES] = bytes}};
}

/* A tenant that has nothing may begin as long as that fits. */
static uint64_t amount_left(uint64_t total, uint64_t used, uint64_t held)
{
    return held ? fair_amount_left(total, used, held) : total - MIN(used, total);
}

/* The refusal has no figures, since they would tell of other tenants. */
static int admit_locked(struct node *node, const struct tenant *tenant, const struct volume *volume,
                        struct holdings wanted, struct problem *problem)
{
    static const char *const names[] = {"file descriptors", "memory"};
    const struct holdings_ledger *ledger = &node->holdings;
    const struct charge *charge = index_find(&ledger->charges, volume->id);

    for (enum holding key = 0; key < HOLDING_COUNT; key++) {
        uint64_t left =
            amount_left(ledger->limits.of[key], ledger->held.of[key], tenant->holdings.of[key]);

        if (wanted.of[key] > left + (charge ? charge->holdings.of[key] : 0))
            return problem_set(problem, 409, "limit_reached",
                               "The tenant's attached volumes have reached their share of the "
                               "storage node's %s. Detach a volume first.",
                               names[key]);
    }
    return 0;
}

int holdings_admit_attachment_locked(struct node *node, const struct tenant *tenant,
                                     const struct volume *volume, struct problem *problem)
{
    return admit_locked(node, tenant, volume,
                        cost_of(volume, volume->size_bytes, count_attachments(volume) + 1),
                        problem);
}

int holdings_admit_growth(struct node *node, const char *volume_id, uint64_t size_bytes,
                          struct problem *problem)
{
    NODE_LOCKED(node);
    const struct volume *volume = index_find(&node->volumes, volume_id);

    if (!volume || !volume->tenant)
        return 0;
    return admit_locked(node, volume->tenant, volume,
                        cost_of(volume, size_bytes, count_attachments(volume)), problem);
}

static struct charge *find_or_add_charge(struct holdings_ledger *ledger, const char *volume_id)
{
    struct charge *charge = index_find(&ledger->charges, volume_id);

    if (charge || !(charge = calloc(1, sizeof(*charge))))
        return charge;
    TEXT_SET(charge->volume_id, volume_id);
    if (index_add(&ledger->charges, charge) == 0)
        return charge;
    free(charge);
    return NULL;
}

/* If memory is short, the volume stays uncounted until its next change. */
void holdings_recount_locked(struct node *node, const struct volume *volume)
{
    const struct holdings cost = cost_of(volume, volume->size_bytes, count_attachments(volume));
    struct holdings_ledger *ledger = &node->holdings;
    struct charge *charge = find_or_add_charge(ledger, volume->id);

    if (!charge)
        return;
    for (enum holding key = 0; key < HOLDING_COUNT; key++) {
        ledger->held.of[key] += cost.of[key] - charge->holdings.of[key];
        volume->tenant->holdings.of[key] += cost.of[key] - charge->holdings.of[key];
    }
    charge->holdings = cost;
    if (!list_is_empty(&volume->attachments))
        return;
    index_remove(&ledger->charges, charge);
    free(charge);
}

void holdings_recount(struct node *node, const char *volume_id)
{
    NODE_LOCKED(node);
    const struct volume *volume = index_find(&node->volumes, volume_id);

    if (volume && volume->tenant)
        holdings_recount_locked(node, volume);
}
