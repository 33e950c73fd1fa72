/* What both ends of docs/node-protocol.md have to agree on. */
#pragma once

#include "common/units.h"

/* The versions that this program speaks. Keep the one before, for rolling upgrades. */
enum {
    NODE_PROTOCOL_OLDEST = 1,
    NODE_PROTOCOL_NEWEST = 2,
};

/* A chunk of a move starts with the end of a range of the volume, and then has the parts of that
 * range that are not zeros. */
#define MOVE_CHUNK_RANGE_BYTES (16 * MIB)
#define MOVE_CHUNK_MAX_BYTES (MOVE_CHUNK_RANGE_BYTES + 64 * KIB)
