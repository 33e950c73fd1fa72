/* Finds what a pool can do, with the same IO that its volumes get. */
#pragma once

#include "blockd/store/pool.h"
#include "quota/qos.h"

/* Of a volume that exists only during a measurement, or after a crash in one. */
#define MEASURE_VOLUME_ID "vol_ffffffffffffffffffffffff"

/* Blocks for about 10 s, and takes up to 1 GiB meanwhile. Only one may run in a pool at a time. */
int pool_measure(struct pool *pool, struct qos_capacity *capacity);
