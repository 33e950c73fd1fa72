/* The text in which nvme-cli and Linux take NVMe's keys: a prefix, the key and its CRC-32 in
 * base64, and a colon. */
#pragma once

#include <stdint.h>

#define INTERCHANGE_DHCHAP "DHHC-1:00:"
#define INTERCHANGE_TLS "NVMeTLSkey-1:01:"

enum {
    INTERCHANGE_KEY_BYTES = 32,
    INTERCHANGE_TEXT_SIZE = 66,
};

/* Returns `text`, or NULL without memory. */
const char *interchange_format(char text[INTERCHANGE_TEXT_SIZE], const char *prefix,
                               const uint8_t key[INTERCHANGE_KEY_BYTES]);
