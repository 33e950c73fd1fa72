#pragma once

#include <stdbool.h>

/* Whether a daemon in this network namespace takes the kernel's requests for TLS handshakes. */
bool tlshd_is_running(void);
