/* Opens the NBD listeners, and tells their clients which attachment a name stands for. */
#pragma once

#include "blockd/control/node.h"

struct issued_export {
    char name[CREDENTIAL_NAME_SIZE];
    char tls_key[2 * EXPORT_KEY_BYTES + 1];
};

void attachment_export(const struct node *node, const char *id, struct issued_export *issued);
