/* Measures a pool's IOPS and bandwidth, with the same kind of IO that its volumes get. */
#pragma once

#include "blockd/store/pool.h"
#include "quota/qos.h"

/* The ID of a volume that exists only during a measurement, or after a crash during one. */
#define MEASURE_VOLUME_ID "vol_ffffffffffffffffffffffff"

/* Blocks for about 10 s, and uses up to 1 GiB of the pool meanwhile. Only one measurement may run
 * in a pool at a time. */
int pool_measure(struct pool *pool, struct qos_capacity *capacity);
