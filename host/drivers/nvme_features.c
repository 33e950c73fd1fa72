#include "host/drivers/nvme_features.h"

#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "host/drivers/nvme_keys.h"
#include "host/linux/kernel.h"
#include "host/linux/tlshd.h"

/* Reading the device lists the options that a connect takes. A kernel that is too old for that has
 * neither authentication nor TLS. */
static bool takes_option(const char *pattern)
{
    char options[2048];

    return read_small_file(NVME_FABRICS, options, sizeof(options)) > 0 && strstr(options, pattern);
}

bool nvme_takes_secrets(void)
{
    return takes_option(",dhchap_secret=");
}

static bool takes_tls_keys(void)
{
    return takes_option(",tls_key=");
}

/* Kernels from before TLS take the option even if they are built without authentication, as
 * Debian's 6.1 is. There, it shows in a module that the driver needs, which has had two names. */
bool nvme_can_authenticate(void)
{
    return nvme_takes_secrets() &&
           (takes_tls_keys() || access("/sys/module/nvme_auth", F_OK) == 0 ||
            access("/sys/module/nvme_common", F_OK) == 0);
}

/* Before Linux 6.5, nvme-tcp hands the socket a run of pages in one piece, even if that spans two
 * huge pages. On one machine the receiver gets that very piece. From 5.19, the check of copies to
 * user space takes it for an overrun, and kills the receiving thread. */
bool nvme_local_tcp_can_crash(void)
{
    unsigned long series = kernel_series_of(running_kernel_release());
    char parameters[4096];

    if (series < KERNEL_SERIES(5, 19) || series >= KERNEL_SERIES(6, 5))
        return false;
    return read_small_file("/proc/cmdline", parameters, sizeof(parameters)) < 0 ||
           !strstr(parameters, "hardened_usercopy=off");
}

enum nvme_tls_state nvme_tls_state(void)
{
    if (!takes_tls_keys() || !nvme_keys_are_supported())
        return NVME_TLS_NOT_IN_KERNEL;
    return tlshd_is_running() ? NVME_TLS_READY : NVME_TLS_WITHOUT_DAEMON;
}

const char *nvme_tls_state_text(enum nvme_tls_state state)
{
    static const char *const texts[] = {
        [NVME_TLS_NOT_IN_KERNEL] = "this kernel cannot use TLS for NVMe",
        [NVME_TLS_WITHOUT_DAEMON] = "tlshd is not running",
        [NVME_TLS_READY] = "the kernel has TLS for NVMe, and tlshd is running",
    };

    return texts[state];
}
