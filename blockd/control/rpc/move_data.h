/* The data of a move, which berth-api carries from one node to another in chunks. The routes call a
 * chunk a parcel.
 *
 * A chunk starts with the offset at which its range ends. Then, for each run of data that is not
 * zeros, it has the run's offset, its length and its bytes. All numbers are 64-bit
 * little-endian. */
#pragma once

#include "common/http/exchange.h"

int rpc_get_chunk(struct http_exchange *exchange);
int rpc_put_chunk(struct http_exchange *exchange);

/* Before the first chunk: how much data the source has, and whether the target has room for it. */
int rpc_get_data_size(struct http_exchange *exchange);
int rpc_get_room(struct http_exchange *exchange);
