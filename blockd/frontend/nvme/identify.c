/* Identify: what the controller and its namespaces are. */
#include "blockd/frontend/nvme/internal.h"
#include "common/os/pages.h"

enum {
    KEEP_ALIVE_TENTHS = 50,
    ENTRY_SIZES_OF_COMMANDS = 0x66, /* the largest and the least, as powers of two */
    ENTRY_SIZES_OF_ANSWERS = 0x44,
    CAPSULE_UNIT_BYTES = 16,
    ONE_FIRMWARE_SLOT = 1 << 1,
    NO_FLUSH_OF_ALL = 2 << 1,
    /* Since libnvme 1.10, NVME_NS_FEAT_IO_OPT also has a bit that NVMe 1.4 reserves. */
    HAS_OPTIMAL_IO_SIZES = 1 << 4,
    MAX_ZEROING_PAGES_SHIFT = 13, /* all that the command can express with small blocks */
    PHYSICAL_BLOCK_BYTES = 4096,
};

static void describe_io(const struct nvme_request *request, struct nvme_id_ctrl *id)
{
    size_t capsule_bytes = sizeof(struct nvme_sqe) + request->queue->transport->in_capsule_bytes;

    pad_text(id->sn, sizeof(id->sn), session_of(request)->id);
    id->cntrltype = NVME_CTRL_CNTRLTYPE_IO;
    id->cmic = NVME_CTRL_CMIC_MULTI_PORT | NVME_CTRL_CMIC_MULTI_CTRL;
    id->oaes = htole32(NVME_CTRL_OAES_NA);
    id->aerl = max_event_requests(controller_of(request)) - 1;
    id->frmw = NVME_CTRL_FRMW_1ST_RO | ONE_FIRMWARE_SLOT;
    id->lpa |= NVME_CTRL_LPA_SMART_PER_NS | NVME_CTRL_LPA_CMD_EFFECTS;
    id->sqes = ENTRY_SIZES_OF_COMMANDS;
    id->cqes = ENTRY_SIZES_OF_ANSWERS;
    id->nn = htole32(last_valid_nsid(session_of(request)));
    id->mnan = htole32(MAX_NAMESPACES);
    id->oncs = htole16(NVME_CTRL_ONCS_DSM | NVME_CTRL_ONCS_WRITE_ZEROES);
    id->vwc = NO_FLUSH_OF_ALL | (target_of(request)->has_cache ? NVME_CTRL_VWC_PRESENT : 0);
    id->ioccsz = htole32(capsule_bytes / CAPSULE_UNIT_BYTES);
    id->iorcsz = htole32(sizeof(struct nvme_cqe) / CAPSULE_UNIT_BYTES);
    id->msdbd = 1;
}

static void describe_controller(const struct nvme_request *request, struct nvme_id_ctrl *id)
{
    const struct queue *queue = queue_of(request);

    pad_text(id->sn, sizeof(id->sn), "discovery");
    pad_text(id->mn, sizeof(id->mn), NVME_MODEL);
    pad_text(id->fr, sizeof(id->fr), BERTH_VERSION);
    memcpy(id->subnqn, queue->subsystem_nqn, NQN_SIZE);
    id->cntrltype = NVME_CTRL_CNTRLTYPE_DISCOVERY;
    id->cntlid = htole16(request->queue->controller_id);
    id->ver = htole32(NVME_VERSION);
    id->mdts = __builtin_ctz(queue->geometry.max_io_bytes / PAGE_BYTES);
    id->maxcmd = htole16(queue->geometry.queue_depth);
    id->ctratt = htole32(NVME_CTRL_CTRATT_128_ID);
    id->lpa = NVME_CTRL_LPA_EXTENDED;
    id->kas = htole16(KEEP_ALIVE_TENTHS);
    id->sgls = htole32(request->queue->transport->sgl_support);
    if (session_of(request))
        describe_io(request, id);
}

/* A discard has only one range, so that the whole command takes its place in the order of writes on
 * arrival. */
static void describe_limits(struct nvme_id_ctrl_nvm *id)
{
    id->wzsl = MAX_ZEROING_PAGES_SHIFT;
    id->dmrl = 1;
    id->dmrsl = htole32(MAX_DISCARD_BLOCKS);
    id->dmsl = htole64(MAX_DISCARD_BLOCKS);
}

/* The namespace is reported as fully used, since only the store knows how much of it is
 * allocated. */
static void describe_namespace(const struct attachment *attachment, struct nvme_id_ns *id)
{
    const struct volume *volume = attachment->volume;

    id->nsze = id->ncap = id->nuse = htole64(volume->size_bytes / volume->block_bytes);
    id->nsfeat = NVME_NS_FEAT_ID_REUSE | HAS_OPTIMAL_IO_SIZES;
    id->npwg = id->npwa = id->npdg = id->npda = id->nows =
        htole16(PHYSICAL_BLOCK_BYTES / volume->block_bytes - 1);
    id->nmic = NVME_NS_NMIC_SHARED;
    id->dlfeat = NVME_NS_DLFEAT_RB_ALL_0S | NVME_NS_DLFEAT_WRITE_ZEROES;
    id->nsattr = attachment->mode == ACCESS_READ_ONLY ? NVME_NS_NSATTR_WRITE_PROTECTED : 0;
    id->lbaf[0].ds = __builtin_ctz(volume->block_bytes);
}

static void name_namespace(const struct attachment *attachment, struct nvme_ns_id_desc *name)
{
    name->nidt = NVME_NIDT_UUID;
    name->nidl = UUID_BYTES;
    namespace_uuid(name->nid, attachment->id, attachment->session->id);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static uint16_t list_namespaces(const struct session *session, uint32_t after, uint32_t *list)
{
    size_t count = 0;

    if (after >= NVME_NSID_ALL - 1)
        return INVALID_NAMESPACE;
    session_for_each_attachment (attachment, session) {
        if (attachment->device_id > after && count < MAX_NAMESPACES)
            list[count++] = attachment->device_id;
    }
    qsort(list, count, sizeof(*list), compare_numbers);
    for (size_t i = 0; i < count; i++)
        list[i] = htole32(list[i]);
    return 0;
}

static uint16_t identify_namespace(struct nvme_request *request, uint8_t kind)
{
    uint32_t nsid = le32toh(request->sqe.nsid);
    const struct attachment *attachment = session_find_device(session_of(request), nsid);

    if (!is_valid_nsid(session_of(request), nsid))
        return INVALID_NAMESPACE;
    /* A valid NSID without an attachment is described by zeros, and has no UUID. */
    if (!attachment)
        return kind == NVME_IDENTIFY_CNS_NS ? 0 : INVALID_FIELD;
    if (kind == NVME_IDENTIFY_CNS_NS)
        describe_namespace(attachment, request->data);
    else
        name_namespace(attachment, request->data);
    return 0;
}

uint16_t identify(struct nvme_request *request, UNUSED uint64_t *result)
{
    uint8_t kind = le32toh(request->sqe.cdw10), command_set = le32toh(request->sqe.cdw11) >> 24;

    if (request->data_bytes != NVME_IDENTIFY_DATA_SIZE)
        return INVALID_LENGTH;
    if (!session_of(request) && kind != NVME_IDENTIFY_CNS_CTRL)
        return INVALID_FIELD;
    memset(request->data, 0, request->data_bytes);
    switch (kind) {
    case NVME_IDENTIFY_CNS_CTRL:
        describe_controller(request, request->data);
        return 0;
    case NVME_IDENTIFY_CNS_CSI_CTRL:
        describe_limits(request->data);
        return command_set == NVME_CSI_NVM ? 0 : INVALID_FIELD;
    case NVME_IDENTIFY_CNS_NS_ACTIVE_LIST:
        return list_namespaces(session_of(request), le32toh(request->sqe.nsid), request->data);
    case NVME_IDENTIFY_CNS_NS:
    case NVME_IDENTIFY_CNS_NS_DESC_LIST:
        return identify_namespace(request, kind);
    default:
        return INVALID_FIELD;
    }
}
