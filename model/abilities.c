#include "model/abilities.h"

#include <errno.h>

#include "common/text.h"

enum {
    NAMES_MAX = 32
};

static void read_protocols(struct json_fields *fields, struct abilities *abilities)
{
    const json_t *names = json_field_any(fields, "protocols");
    bool is_valid = json_is_array(names) && json_array_size(names) <= NAMES_MAX;

    for (size_t i = 0; is_valid && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int protocol = choice_find(protocol_names, name ?: "");

        is_valid = name;
        if (protocol >= 0)
            abilities->protocols[protocol] = true;
    }
    if (!is_valid)
        json_field_refuse(fields, "protocols", "must be a list of at most %d names of protocols",
                          NAMES_MAX);
}

void abilities_read(struct json_fields *fields, struct abilities *abilities)
{
    *abilities = (struct abilities){0};
    read_protocols(fields, abilities);
    json_field_bool(fields, "nvme_authentication", JSON_OPTIONAL, &abilities->nvme_authentication);
    json_field_bool(fields, "nvme_tls", JSON_OPTIONAL, &abilities->nvme_tls);
    json_field_bool(fields, "fused_reads", JSON_OPTIONAL, &abilities->fused_reads);
    json_field_bool(fields, "avoids_local_nvme_tcp", JSON_OPTIONAL,
                    &abilities->avoids_local_nvme_tcp);
}

json_t *abilities_to_json(const struct abilities *abilities)
{
    json_auto_t *names = json_array();

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        if (abilities->protocols[each] &&
            json_array_append_new(names, json_string(protocol_names[each])) < 0)
            return NULL;
    }
    return json_pack("{sO sb sb sb sb}", "protocols", names, "nvme_authentication",
                     abilities->nvme_authentication, "nvme_tls", abilities->nvme_tls, "fused_reads",
                     abilities->fused_reads, "avoids_local_nvme_tcp",
                     abilities->avoids_local_nvme_tcp);
}

int abilities_format(const struct abilities *abilities, char text[ABILITIES_TEXT_SIZE])
{
    json_auto_t *object = abilities_to_json(abilities);
    size_t length = json_dumpb(object, text, ABILITIES_TEXT_SIZE, JSON_COMPACT);

    if (!length || length >= ABILITIES_TEXT_SIZE)
        return -ENOMEM;
    text[length] = '\0';
    return 0;
}

int abilities_parse(const char *text, struct abilities *abilities)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    struct json_fields fields = json_fields_of(object);

    abilities_read(&fields, abilities);
    return fields.failed ? -EUCLEAN : 0;
}
