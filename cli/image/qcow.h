/* Finds the truncations of a qcow or qcow2 file that qemu-img does not notice: in the last
 * compressed clusters, which then unpack to garbage, and in the tables of qcow version 1. */
#pragma once

#include <stdint.h>

/* Gives the smallest size of a file that holds all those clusters and tables. Pass only a file that
 * qemu has opened, since qemu's checks bound the size of its tables. */
int qcow_find_end(int fd, uint64_t *end);
