#include "common/net/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/units.h"

/* Cuts `text` in place. Returns the address, or NULL; `*port` stays NULL if there is none. */
static char *split_address(char *text, char **port)
{
    char *colon = strchr(text, ':');

    if (*text == '[') {
        char *bracket = strchr(text, ']');
        if (!bracket || (bracket[1] && bracket[1] != ':'))
            return NULL;
        *port = bracket[1] ? bracket + 2 : NULL;
        *bracket = '\0';
        return text + 1;
    }
    if (colon && !strchr(colon + 1, ':')) {
        *port = colon + 1;
        *colon = '\0';
    }
    return text;
}

int endpoint_parse(const char *text, uint16_t default_port, union endpoint *endpoint)
{
    char copy[ENDPOINT_TEXT_SIZE], *port_text = NULL;
    union endpoint parsed = {.ipv6 = {0}};
    uint64_t port = default_port;

    if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy))
        return -EINVAL;
    const char *address = split_address(copy, &port_text);
    if (!address || (port_text && parse_count(port_text, 1, UINT16_MAX, &port) < 0))
        return -EINVAL;

    if (inet_pton(AF_INET, address, &parsed.ipv4.sin_addr) == 1) {
        parsed.ipv4.sin_family = AF_INET;
        parsed.ipv4.sin_port = htons(port);
    } else if (inet_pton(AF_INET6, address, &parsed.ipv6.sin6_addr) == 1) {
        parsed.ipv6.sin6_family = AF_INET6;
        parsed.ipv6.sin6_port = htons(port);
    } else {
        return -EINVAL;
    }
    *endpoint = parsed;
    return 0;
}

static bool is_ipv4(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET;
}

const char *endpoint_format_host(char text[INET6_ADDRSTRLEN], const union endpoint *endpoint)
{
    if (is_ipv4(endpoint))
        return inet_ntop(AF_INET, &endpoint->ipv4.sin_addr, text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, &endpoint->ipv6.sin6_addr, text, INET6_ADDRSTRLEN);
}

const char *endpoint_format(char text[ENDPOINT_TEXT_SIZE], const union endpoint *endpoint)
{
    char address[INET6_ADDRSTRLEN];

    /* A dual-stack socket gives an IPv4 peer as a mapped address. Write that as IPv4. */
    if (!is_ipv4(endpoint) && IN6_IS_ADDR_V4MAPPED(&endpoint->ipv6.sin6_addr))
        inet_ntop(AF_INET, &endpoint->ipv6.sin6_addr.s6_addr32[3], address, sizeof(address));
    else
        endpoint_format_host(address, endpoint);
    snprintf(text, ENDPOINT_TEXT_SIZE, !strchr(address, ':') ? "%s:%u" : "[%s]:%u", address,
             endpoint_port(endpoint));
    return text;
}

uint16_t endpoint_port(const union endpoint *endpoint)
{
    return ntohs(is_ipv4(endpoint) ? endpoint->ipv4.sin_port : endpoint->ipv6.sin6_port);
}

socklen_t endpoint_length(const union endpoint *endpoint)
{
    return is_ipv4(endpoint) ? sizeof(endpoint->ipv4) : sizeof(endpoint->ipv6);
}

bool endpoint_is_wildcard(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? endpoint->ipv4.sin_addr.s_addr == INADDR_ANY
                                              : IN6_IS_ADDR_UNSPECIFIED(&endpoint->ipv6.sin6_addr);
}

bool endpoint_is_loopback(const union endpoint *endpoint)
{
    if (is_ipv4(endpoint))
        return ntohl(endpoint->ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&endpoint->ipv6.sin6_addr);
}

bool endpoint_is_same_host(const union endpoint *a, const union endpoint *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    if (a->any.sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&a->ipv6.sin6_addr, &b->ipv6.sin6_addr);
    return a->any.sa_family != AF_INET || a->ipv4.sin_addr.s_addr == b->ipv4.sin_addr.s_addr;
}
