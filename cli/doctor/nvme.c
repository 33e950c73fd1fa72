/* Checks the kernel's NVMe host, and a node's listeners for NVMe over TCP. */
#include "cli/doctor/checks.h"
#include "common/net/interfaces.h"
#include "host/drivers/nvme_fabrics.h"

/* This can be told only once the NVMe module is loaded. */
static void check_multipath(struct examination *exam)
{
    if (nvme_has_native_multipath())
        report(exam, VERDICT_OK, "multipath", NULL, "NVMe's native multipath is on");
    else if (access(NVME_CORE_MODULE, F_OK) == 0)
        report(exam, VERDICT_WARNING, "multipath", NVME_MULTIPATH_REMEDY, NVME_MULTIPATH_IS_OFF);
}

static void check_authentication(struct examination *exam)
{
    if (nvme_can_authenticate())
        report(exam, VERDICT_OK, "nvme-auth", NULL, "this kernel can authenticate over NVMe");
    else
        report(exam, VERDICT_WARNING, "nvme-auth",
               "run a kernel with CONFIG_NVME_HOST_AUTH, or get " NVME_ADDRESS_REMEDY,
               "this kernel cannot authenticate over NVMe");
}

/* A host with RDMA has better protocols than nvme-tcp, so it gets no warning. */
static void check_tls(struct examination *exam)
{
    enum nvme_tls_state state = nvme_tls_state();

    if (state == NVME_TLS_READY || has_rdma_device())
        report(exam, VERDICT_OK, "nvme-tls", NULL, "%s", nvme_tls_state_text(state));
    else
        report(exam, VERDICT_WARNING, "nvme-tls", NVME_TLS_REMEDY,
               "%s, so nvme-tcp works only with listeners that do not require TLS",
               nvme_tls_state_text(state));
}

void check_nvme_of_host(struct examination *exam)
{
    check_multipath(exam);
    if (access(NVME_FABRICS, R_OK) < 0) {
        report(exam, VERDICT_OK, "nvme", NULL,
               "authentication and TLS are checked only by root, after `modprobe nvme-fabrics`");
        return;
    }
    check_authentication(exam);
    check_tls(exam);
}

void check_nvme_tcp_listeners(struct examination *exam, const json_t *listeners)
{
    const json_t *listener;
    size_t index;

    json_array_foreach (listeners, index, listener) {
        char address[CONFIG_LINE_MAX_BYTES];
        union endpoint endpoint;
        if (!read_listener(json_string_value(listener), address, &endpoint))
            continue;
        if (interface_is_up_at(&endpoint) > 0)
            report(exam, VERDICT_OK, "nvme-tcp", NULL, "the interface of %s is up", address);
        else
            report(exam, VERDICT_FAILURE, "nvme-tcp",
                   "bring its link up, or in blockd.conf use an address that `ip address` lists",
                   "no interface that is up has the address %s", address);
    }
}
