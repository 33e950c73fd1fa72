/* Choosing the session and the credential that an RNBD attachment is mapped with. */
#pragma once

#include "host/mapping.h"

/* Finds, reopens or makes the device. Hold its group's lock. */
int rnbd_provide_device(const struct mapping_request *request, struct attachment *attachment,
                        struct block_device *disk, struct client_error *error);
