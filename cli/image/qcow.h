/* What qemu-img does not check in a qcow or qcow2 that has been cut short: the last compressed
 * clusters, which then unpack to garbage, and the tables of the first version. */
#pragma once

#include <stdint.h>

/* Gives the least size of a file that holds those. Pass only a file that qemu has opened, since
 * that bounds its tables. */
int qcow_find_end(int fd, uint64_t *end);
