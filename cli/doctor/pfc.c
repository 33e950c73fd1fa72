/* Checks that a traffic class leads into a priority that the card keeps lossless. Cards tell their
 * settings through the kernel's DCB interface, which iproute2's dcb(8) reads. */
#include "cli/doctor/checks.h"
#include "common/file.h"
#include "common/os/process.h"
#include "common/text.h"
#include "host/linux/sysfs.h"

enum {
    DSCP_COUNT = 64,
    PRIORITY_COUNT = 8,
    UNMAPPED = -1,
    ECN_CAPABLE = 2,
    USUAL_DSCP = 26,
    NESTING_MAX = 8, /* of interfaces, as in the kernel */
    OUTPUT_SIZE = 16384,
};

struct dcb {
    const char *interface;
    unsigned lossless; /* a bit for each priority that has PFC */
    bool trusts_dscp;  /* mlx5, ice and bnxt do so once any DSCP is mapped */
    int priority_of[DSCP_COUNT];
};

/* Returns NULL for an interface without DCB, such as a virtual function's. */
static json_t *ask_dcb(const char *subject, const char *interface)
{
    char output[OUTPUT_SIZE];
    int r = process_run(LIST("dcb", "--json", subject, "show", "dev", interface), output,
                        sizeof(output));

    return r == 0 ? json_loads(output, 0, NULL) : NULL;
}

static bool read_dcb(struct dcb *dcb, const char *interface)
{
    json_auto_t *pfc = ask_dcb("pfc", interface), *app = pfc ? ask_dcb("app", interface) : NULL;
    const json_t *switches = json_object_get(pfc, "prio_pfc");
    json_t *entry;
    size_t index;

    *dcb = (struct dcb){.interface = interface};
    for (unsigned i = 0; i < PRIORITY_COUNT; i++)
        dcb->lossless |= (unsigned)json_is_true(json_array_get(switches, i)) << i;
    for (unsigned i = 0; i < DSCP_COUNT; i++)
        dcb->priority_of[i] = UNMAPPED;
    json_array_foreach (json_object_get(app, "dscp_prio"), index, entry) {
        int dscp, priority;
        if (json_unpack(entry, "[ii]", &dscp, &priority) == 0 && (unsigned)dscp < DSCP_COUNT &&
            (unsigned)priority < PRIORITY_COUNT) {
            dcb->priority_of[dscp] = priority;
            dcb->trusts_dscp = true;
        }
    }
    return json_is_array(switches);
}

static bool is_lossless(const struct dcb *dcb, int priority)
{
    return priority != UNMAPPED && (dcb->lossless >> priority & 1);
}

static int first_lossless_priority(const struct dcb *dcb)
{
    return __builtin_ctz(dcb->lossless);
}

/* Prefers the DSCP that most fabrics use. Returns UNMAPPED if there is none. */
static int find_lossless_dscp(const struct dcb *dcb)
{
    for (int i = 0; i < DSCP_COUNT; i++) {
        int dscp = (USUAL_DSCP + i) % DSCP_COUNT;
        if (is_lossless(dcb, dcb->priority_of[dscp]))
            return dscp;
    }
    return UNMAPPED;
}

static void advise(char fix[FIX_SIZE], const struct dcb *dcb, struct traffic_class class,
                   const char *config)
{
    int dscp = find_lossless_dscp(dcb);

    if (dscp != UNMAPPED)
        snprintf(fix, FIX_SIZE, "set traffic_class = %d in %s, if the switches use DSCP %d too",
                 dscp << 2 | ECN_CAPABLE, config, dscp);
    else if (class.tos >> 2)
        snprintf(fix, FIX_SIZE, "dcb app replace dev %s dscp-prio %d:%d", dcb->interface,
                 class.tos >> 2, first_lossless_priority(dcb));
    else
        snprintf(fix, FIX_SIZE,
                 "run `dcb app replace dev %s dscp-prio %d:%d`, and use traffic_class = %d",
                 dcb->interface, USUAL_DSCP, first_lossless_priority(dcb),
                 USUAL_DSCP << 2 | ECN_CAPABLE);
}

static void check_dscp(struct examination *exam, const struct dcb *dcb, struct traffic_class class,
                       const char *fix)
{
    int dscp = class.tos >> 2, priority = dcb->priority_of[dscp];

    /* A card that has no entry for it still puts DSCP 0 into priority 0. */
    if (dscp == 0 && priority == UNMAPPED)
        priority = 0;
    if (!class.is_set && find_lossless_dscp(dcb) != UNMAPPED)
        report(exam, VERDICT_OK, "pfc", NULL,
               "%s trusts DSCP, and is lossless if the hosts use a class such as %d",
               dcb->interface, find_lossless_dscp(dcb) << 2 | ECN_CAPABLE);
    else if (is_lossless(dcb, priority))
        report(exam, VERDICT_OK, "pfc", NULL, "%s puts DSCP %d into priority %d, which has PFC",
               dcb->interface, dscp, priority);
    else if (priority == UNMAPPED)
        report(exam, VERDICT_WARNING, "pfc", fix,
               "%s has no entry for DSCP %d, so class %u may miss the priority that has PFC",
               dcb->interface, dscp, class.tos);
    else
        report(exam, VERDICT_WARNING, "pfc", fix,
               "%s puts DSCP %d (class %u) into priority %d, but has PFC on priority %d",
               dcb->interface, dscp, class.tos, priority, first_lossless_priority(dcb));
}

struct pfc_check {
    struct examination *exam;
    struct traffic_class class;
    const char *config;
};

static void check_card(const struct pfc_check *check, const char *interface, bool is_tagged)
{
    struct examination *exam = check->exam;
    char fix[FIX_SIZE];
    struct dcb dcb;

    if (!read_dcb(&dcb, interface)) {
        report(exam, VERDICT_OK, "pfc", NULL, "`dcb pfc show dev %s` fails, so PFC is not checked",
               interface);
        return;
    }
    if (!dcb.lossless) {
        report(exam, VERDICT_OK, "pfc", NULL, "%s has PFC off, as for a lossy fabric", interface);
        return;
    }
    advise(fix, &dcb, check->class, check->config);
    if (dcb.trusts_dscp)
        check_dscp(exam, &dcb, check->class, fix);
    else if (is_tagged)
        report(exam, VERDICT_OK, "pfc", NULL,
               "%s has PFC on priority %d and trusts VLAN tags, whose priority is not checked",
               interface, first_lossless_priority(&dcb));
    else if (is_lossless(&dcb, 0))
        report(exam, VERDICT_OK, "pfc", NULL,
               "%s has PFC on priority 0, which takes untagged packets", interface);
    else
        report(exam, VERDICT_WARNING, "pfc", fix,
               "%s trusts VLAN tags and not DSCP, but has no VLAN, so RDMA may miss priority %d, "
               "which has PFC",
               interface, first_lossless_priority(&dcb));
}

/* DCB belongs to the cards at the bottom of VLANs and bonds. */
static void check_below(const struct pfc_check *check, const char *interface, bool is_tagged,
                        unsigned depth)
{
    char directory[PATH_MAX], pattern[PATH_MAX], type[FIX_SIZE];
    AUTO(globfree) glob_t lower = {0};

    if (depth > NESTING_MAX || path_join(directory, NET_DIRECTORY, interface) < 0 ||
        path_join(pattern, directory, "lower_*") < 0)
        return;
    is_tagged |= sysfs_read(directory, "uevent", type, sizeof(type)) == 0 &&
                 text_equals(type, "DEVTYPE=vlan");
    if (glob(pattern, 0, NULL, &lower) != 0)
        check_card(check, interface, is_tagged);
    for (size_t i = 0; i < lower.gl_pathc; i++)
        check_below(check, basename(lower.gl_pathv[i]) + strlen("lower_"), is_tagged, depth + 1);
}

void check_pfc(struct examination *exam, const struct port *port, struct traffic_class class,
               const char *config)
{
    if (port->rdma.fabric == RDMA_FABRIC_ROCE && port->vendor != VENDOR_NONE && *port->interface)
        check_below(&(struct pfc_check){exam, class, config}, port->interface, false, 0);
}
