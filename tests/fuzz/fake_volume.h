/* An attachment over a store that checks what reaches it, and touches every byte of a payload. */
#pragma once

#include "blockd/attachment.h"

#define FAKE_VOLUME_BYTES (64 * MIB)

extern struct attachment fake_attachment;

void fake_volume_set_up(void);

/* Completes what the store has. Returns whether there was anything. */
bool fake_volume_run(void);
