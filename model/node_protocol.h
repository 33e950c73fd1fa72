/* What both ends of docs/node-protocol.md have to agree on. */
#pragma once

#include "common/units.h"

/* The versions that this program speaks. Keep the one before, for rolling upgrades. */
enum {
    NODE_PROTOCOL_OLDEST = 1,
    NODE_PROTOCOL_NEWEST = 2,
};

/* A parcel carries what is not zeros of a range of a volume, and starts with the range's end. */
#define PARCEL_RANGE_BYTES (16 * MIB)
#define PARCEL_MAX_BYTES (PARCEL_RANGE_BYTES + 64 * KIB)
