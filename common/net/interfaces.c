#include "common/net/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>

int interface_is_up_at(const union endpoint *address)
{
    struct ifaddrs *all;
    bool is_up = false;

    /* Loopback answers at many more addresses than it lists. */
    if (endpoint_is_loopback(address))
        return true;
    if (getifaddrs(&all) < 0)
        return -errno;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        is_up |= each->ifa_addr && each->ifa_flags & IFF_RUNNING &&
                 endpoint_is_same_host(address, (const union endpoint *)each->ifa_addr);
    freeifaddrs(all);
    return is_up;
}
