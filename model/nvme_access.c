#include "model/nvme_access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#define FIELD "nvme_access"
/* It ends up among the options of a connect, which commas separate. */
#define NQN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:"

static bool read_address(const json_t *item, union endpoint *address)
{
    const char *text = json_string_value(item) ?: "";

    *address = (union endpoint){.ipv6.sin6_family = AF_INET6};
    if (inet_pton(AF_INET6, text, &address->ipv6.sin6_addr) == 1)
        return !IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
    address->any.sa_family = AF_INET;
    return inet_pton(AF_INET, text, &address->ipv4.sin_addr) == 1 && address->ipv4.sin_addr.s_addr;
}

static void read_addresses(struct json_fields *fields, struct nvme_access *access)
{
    const json_t *items = json_field_any(fields, "addresses");
    size_t count = json_array_size(items);
    bool is_valid = count && count <= NVME_ACCESS_MAX_ADDRESSES;

    for (size_t i = 0; is_valid && i < count; i++)
        is_valid = read_address(json_array_get(items, i), &access->addresses[i]);
    if (is_valid)
        access->address_count = count;
    else
        json_field_refuse(fields, "addresses",
                          "must list 1 to %d IP addresses of the host, without ports or prefixes",
                          NVME_ACCESS_MAX_ADDRESSES);
}

void nvme_access_read(struct json_fields *parent, struct nvme_access *access)
{
    struct json_fields fields = json_field_object(parent, FIELD);
    const char *nqn = NULL;

    *access = (struct nvme_access){0};
    if (!fields.object)
        return;
    json_field_string(&fields, "host_nqn", JSON_OPTIONAL, NQN_SIZE - 1, &nqn);
    if (nqn && (strncmp(nqn, "nqn.", strlen("nqn.")) != 0 || nqn[strspn(nqn, NQN_CHARACTERS)]))
        json_field_refuse(&fields, "host_nqn",
                          "must start with 'nqn.', and have only letters, digits and '-._:'");
    else if (nqn)
        memcpy(access->host_nqn, nqn, strlen(nqn));
    read_addresses(&fields, access);
    json_fields_finish_nested(parent, &fields);
}

bool nvme_access_equals(const struct nvme_access *a, const struct nvme_access *b)
{
    bool is_equal = strcmp(a->host_nqn, b->host_nqn) == 0 && a->address_count == b->address_count;

    for (size_t i = 0; is_equal && i < a->address_count; i++)
        is_equal = endpoint_is_same_host(&a->addresses[i], &b->addresses[i]);
    return is_equal;
}

static json_t *format_address(const union endpoint *address)
{
    char text[INET6_ADDRSTRLEN];

    return json_string(endpoint_format_host(text, address));
}

int nvme_access_format(const struct nvme_access *access, char **text)
{
    json_auto_t *addresses = json_array();

    *text = NULL;
    if (!access->address_count)
        return 0;
    for (size_t i = 0; i < access->address_count; i++) {
        if (json_array_append_new(addresses, format_address(&access->addresses[i])) < 0)
            return -ENOMEM;
    }
    json_auto_t *object =
        json_pack("{ss* sO}", "host_nqn", *access->host_nqn ? access->host_nqn : NULL, "addresses",
                  addresses);
    *text = object ? json_dumps(object, JSON_COMPACT) : NULL;
    return *text ? 0 : -ENOMEM;
}

int nvme_access_parse(const char *text, struct nvme_access *access)
{
    json_auto_t *parent = json_pack("{so*}", FIELD, json_loads(text, 0, NULL));
    struct json_fields fields = json_fields_of(parent);

    nvme_access_read(&fields, access);
    return json_fields_finish(&fields) < 0 || (*text && !access->address_count) ? -EUCLEAN : 0;
}
