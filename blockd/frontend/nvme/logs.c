/* Get Log Page. */
#include <stdio.h>

#include "blockd/frontend/nvme/internal.h"

enum {
    RETAINS_EVENT = 1 << 15,
    WORD_BYTES = 4,
    DATA_UNIT_BYTES = 1000 * 512,
    ALL_SPARE_PERCENT = 100,
    FIRST_FIRMWARE_SLOT = 1,
    SPARE_DISCOVERY_READS = 16, /* beyond one for each entry */
};

#define INVALID_LOG NVME_REFUSED(NVME_SPECIFIC(NVME_SC_INVALID_LOG_PAGE))

/* The part of a log that the host asks for. */
struct window {
    char *data;
    uint64_t offset, bytes;
};

struct nvme_discovery {
    const struct nvme_transport *transport;
    struct window window;
    uint64_t count, digest;
};

static void window_put(const struct window *window, uint64_t offset, const void *part, size_t bytes)
{
    uint64_t start = MAX(offset, window->offset);
    uint64_t end = MIN(offset + bytes, window->offset + window->bytes);

    if (start < end)
        memcpy(window->data + (start - window->offset), (const char *)part + (start - offset),
               end - start);
}

void nvme_discovery_add(struct nvme_discovery *discovery, const char *subsystem_nqn,
                        const union endpoint *address, uint16_t port_id, bool requires_tls)
{
    struct nvmf_disc_log_entry entry = {
        .trtype = discovery->transport->type,
        .adrfam = address->any.sa_family == AF_INET ? NVMF_ADDR_FAMILY_IP4 : NVMF_ADDR_FAMILY_IP6,
        .subtype = NVME_NQN_NVME,
        .treq = discovery->transport->requirements | (requires_tls ? NVMF_TREQ_REQUIRED : 0),
        .portid = htole16(port_id),
        .cntlid = htole16(ANY_CONTROLLER),
        .asqsz = htole16(NVME_ADMIN_ENTRIES),
        .tsas = discovery->transport->address_subtype,
    };
    char text[INET6_ADDRSTRLEN];

    if (requires_tls)
        entry.tsas.tcp.sectype = NVMF_TCP_SECTYPE_TLS13;
    snprintf(entry.subnqn, sizeof(entry.subnqn), "%s", subsystem_nqn);
    pad_text(entry.traddr, sizeof(entry.traddr), endpoint_format_host(text, address));
    snprintf(text, sizeof(text), "%u", endpoint_port(address));
    pad_text(entry.trsvcid, sizeof(entry.trsvcid), text);
    window_put(&discovery->window, ++discovery->count * sizeof(entry), &entry, sizeof(entry));
    for (const char *character = subsystem_nqn; *character; character++)
        discovery->digest = discovery->digest * 31 + *character;
}

/* A host reads the discovery log in parts, and starts over if its generation counter has changed.
 * That counter is a digest of the contents, since a count of changes would reveal the activity of
 * other hosts. */
static uint16_t read_discovery(const struct nvme_request *request, struct window window)
{
    const struct nvme_target *target = target_of(request);
    struct nvme_discovery discovery = {request->queue->transport, .window = window};

    target->ops->discover(target->node, queue_of(request)->host_nqn, &request->queue->source,
                          &discovery);
    if (++controller_of(request)->discovery_reads > discovery.count + SPARE_DISCOVERY_READS)
        nvme_close(request->queue, "the host keeps reading the discovery log");
    const struct nvmf_discovery_log header = {.genctr = htole64(discovery.digest),
                                              .numrec = htole64(discovery.count)};
    window_put(&window, 0, &header, sizeof(header));
    return window.offset > (discovery.count + 1) * sizeof(header) ? INVALID_FIELD : 0;
}

static void put_count(uint8_t field[16], uint64_t count)
{
    count = htole64(count);
    memcpy(field, &count, sizeof(count));
}

/* The counts are those of the attachments, since the node started. */
static uint16_t describe_health(const struct session *session, uint32_t nsid,
                                struct nvme_smart_log *log)
{
    bool is_for_all = nsid == NVME_NSID_ALL || nsid == NVME_NSID_NONE;
    struct io_totals totals[QOS_LANE_COUNT] = {0};

    if (!is_for_all && !session_find_device(session, nsid))
        return INVALID_FIELD;
    session_for_each_attachment (attachment, session) {
        if (!is_for_all && attachment->device_id != nsid)
            continue;
        io_totals_add(totals, attachment->stats.totals);
        if (atomic_load(&attachment->volume->failed))
            log->critical_warning = NVME_SMART_CRIT_DEGRADED;
    }
    log->avail_spare = ALL_SPARE_PERCENT;
    put_count(log->data_units_read, howmany(totals[QOS_READ].counts.bytes, DATA_UNIT_BYTES));
    put_count(log->data_units_written, howmany(totals[QOS_WRITE].counts.bytes, DATA_UNIT_BYTES));
    put_count(log->host_reads, totals[QOS_READ].counts.operations);
    put_count(log->host_writes, totals[QOS_WRITE].counts.operations);
    return 0;
}

union log_page {
    struct nvme_error_log_page error; /* always empty */
    struct nvme_smart_log health;
    struct nvme_firmware_slot firmware;
    struct nvme_ns_list changes;
    struct nvme_cmd_effects_log effects;
};

static uint16_t read_page(struct nvme_request *request, uint8_t id, struct window window)
{
    static const size_t sizes[] = {
        [NVME_LOG_LID_ERROR] = sizeof(struct nvme_error_log_page),
        [NVME_LOG_LID_SMART] = sizeof(struct nvme_smart_log),
        [NVME_LOG_LID_FW_SLOT] = sizeof(struct nvme_firmware_slot),
        [NVME_LOG_LID_CHANGED_NS] = sizeof(struct nvme_ns_list),
        [NVME_LOG_LID_CMD_EFFECTS] = sizeof(struct nvme_cmd_effects_log),
    };
    union log_page page;
    uint16_t status = 0;

    if (id >= ARRAY_COUNT(sizes) || !sizes[id])
        return INVALID_LOG;
    if (window.offset > sizes[id])
        return INVALID_FIELD;
    memset(&page, 0, sizeof(page));
    if (id == NVME_LOG_LID_SMART) {
        status = describe_health(session_of(request), le32toh(request->sqe.nsid), &page.health);
    } else if (id == NVME_LOG_LID_FW_SLOT) {
        page.firmware.afi = FIRST_FIRMWARE_SLOT;
        pad_text(page.firmware.frs[0], sizeof(page.firmware.frs[0]), BERTH_VERSION);
    } else if (id == NVME_LOG_LID_CHANGED_NS) {
        events_read_changes(controller_of(request), &page.changes,
                            le32toh(request->sqe.cdw10) & RETAINS_EVENT);
    } else if (id == NVME_LOG_LID_CMD_EFFECTS) {
        admin_list_effects(&page.effects);
        io_list_effects(&page.effects);
    }
    window_put(&window, 0, &page, sizes[id]);
    return status;
}

uint16_t log_page_get(struct nvme_request *request, UNUSED uint64_t *result)
{
    const struct nvme_sqe *sqe = &request->sqe;
    uint64_t last_word = (uint64_t)(uint16_t)le32toh(sqe->cdw11) << 16 | le32toh(sqe->cdw10) >> 16;
    const struct window window = {request->data,
                                  (uint64_t)le32toh(sqe->cdw13) << 32 | le32toh(sqe->cdw12),
                                  (last_word + 1) * WORD_BYTES};
    uint8_t id = le32toh(sqe->cdw10);

    if (window.bytes != request->data_bytes)
        return INVALID_LENGTH;
    if (window.offset % WORD_BYTES || window.offset > INT64_MAX)
        return INVALID_FIELD;
    memset(request->data, 0, request->data_bytes);
    if (session_of(request))
        return read_page(request, id, window);
    return id == NVME_LOG_LID_DISCOVER ? read_discovery(request, window) : INVALID_LOG;
}
