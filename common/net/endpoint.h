/* Numeric IP addresses with ports. Host names are never resolved. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define ENDPOINT_TEXT_SIZE (INET6_ADDRSTRLEN + 8)

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* Takes "192.0.2.1", "192.0.2.1:80", "2001:db8::1" or "[2001:db8::1]:80"; otherwise -EINVAL. */
int endpoint_parse(const char *text, uint16_t default_port, union endpoint *endpoint);

/* Writes the form with a port that endpoint_parse() takes, and returns `text`. */
const char *endpoint_format(char text[ENDPOINT_TEXT_SIZE], const union endpoint *endpoint);

/* The address alone. */
const char *endpoint_format_host(char text[INET6_ADDRSTRLEN], const union endpoint *endpoint);

uint16_t endpoint_port(const union endpoint *endpoint);
socklen_t endpoint_length(const union endpoint *endpoint);
bool endpoint_is_wildcard(const union endpoint *endpoint);
bool endpoint_is_loopback(const union endpoint *endpoint);

/* Ignores the ports. Addresses that are neither IPv4 nor IPv6 all count as the same host. */
bool endpoint_is_same_host(const union endpoint *a, const union endpoint *b);
