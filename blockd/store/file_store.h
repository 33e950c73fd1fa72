#pragma once

#include "blockd/store/store.h"

/* Takes over the descriptor, even if it fails. */
int file_store_new(int fd, bool direct, struct store **store);
