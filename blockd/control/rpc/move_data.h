/* The data of a move, which berth-api carries from one node to another. A parcel is the end of its
 * range, and then each run that is not zeros: its offset, its length and its bytes. All numbers
 * have 64 bits, little-endian. */
#pragma once

#include "common/http/exchange.h"

int rpc_get_chunk(struct http_exchange *exchange);
int rpc_put_chunk(struct http_exchange *exchange);
