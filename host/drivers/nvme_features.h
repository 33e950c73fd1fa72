/* What this kernel's NVMe host can do. The answers are valid only for root, and only once the
 * module nvme-fabrics is loaded. They wait for any connect that is under way on this machine. */
#pragma once

#include <stdbool.h>

#define NVME_FABRICS "/dev/nvme-fabrics"
#define NVME_ADDRESS_REMEDY "the operator's `berthctl host allow --nvme-address`"
#define NVME_TLS_REMEDY                                                                            \
    "run tlshd (from ktls-utils) on Linux 6.12 or later, or have the operator append "             \
    ",tls=optional to the node's listener if the network is private"

/* A kernel that does not know the option for a secret would write it to its log, with the secret.
 */
bool nvme_takes_secrets(void);

bool nvme_can_authenticate(void);

/* Whether a write over TCP to a node on this same machine can crash the kernel. It needs neither
 * root nor the module. */
bool nvme_local_tcp_can_crash(void);

enum nvme_tls_state {
    NVME_TLS_NOT_IN_KERNEL,
    NVME_TLS_WITHOUT_DAEMON,
    NVME_TLS_READY,
};

enum nvme_tls_state nvme_tls_state(void);

/* A clause about this host, such as "tlshd is not running". */
const char *nvme_tls_state_text(enum nvme_tls_state state);
