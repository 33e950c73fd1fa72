#include "host/csi/controller/parameters.h"

#include "client/settings_text.h"
#include "common/json/fields.h"
#include "host/drivers/driver.h"

#define KUBERNETES_PREFIX "csi.storage.k8s.io/"

struct parameter {
    const char *key;
    int (*take)(const struct parameter *parameter, const char *text, json_t *body,
                struct error *error);
    unsigned uses;
    const char *label; /* for take_label(), if it is not the key */
};

/* Takes over the value. */
static int set_field(json_t *object, const char *key, json_t *value, struct error *error)
{
    return json_object_set_new(object, key, value) < 0
               ? error_set(error, -EINVAL, "is not UTF-8 text")
               : 0;
}

static int refuse_choice(const char *text, const char *choices, struct error *error)
{
    return error_set(error, -EINVAL, "is '%.128s', and must be %s", text, choices);
}

static int check_flag(const char *text, struct error *error)
{
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0
               ? 0
               : refuse_choice(text, "true or false", error);
}

static int take_text(const struct parameter *parameter, const char *text, json_t *body,
                     struct error *error)
{
    return set_field(body, parameter->key, json_string(text), error);
}

static int take_flag(const struct parameter *parameter, const char *text, json_t *body,
                     struct error *error)
{
    return check_flag(text, error)
               ?: set_field(body, parameter->key, json_boolean(strcmp(text, "true") == 0), error);
}

static int take_policy(const struct parameter *parameter, const char *text, json_t *body,
                       struct error *error)
{
    return set_field(body, parameter->key, settings_text_choice(text), error);
}

static int take_qos(const struct parameter *parameter, const char *text, json_t *body,
                    struct error *error)
{
    json_t *patch = NULL;

    return settings_text_parse(text, &patch, error)
               ?: set_field(body, parameter->key, patch, error);
}

static int take_label(const struct parameter *parameter, const char *text, json_t *body,
                      struct error *error)
{
    if (!json_object_get(body, "labels"))
        json_object_set_new(body, "labels", json_object());
    return set_field(json_object_get(body, "labels"), parameter->label ?: parameter->key,
                     json_string(text), error);
}

static int take_protocol(const struct parameter *parameter, const char *text, json_t *body,
                         struct error *error)
{
    char known[PROTOCOL_LIST_SIZE], choices[2 * PROTOCOL_LIST_SIZE];

    if (protocol_is_auto(text) || protocol_named(text))
        return take_label(parameter, text, body, error);
    snprintf(choices, sizeof(choices), "%s or " AUTO_PROTOCOL,
             protocol_list(known, " or ", " or "));
    return refuse_choice(text, choices, error);
}

static int take_flag_as_label(const struct parameter *parameter, const char *text, json_t *body,
                              struct error *error)
{
    return check_flag(text, error) ?: take_label(parameter, text, body, error);
}

static const struct parameter parameters[] = {
    {"pool", take_text, .uses = PARAMETERS_OF_CLASS},
    {"thick", take_flag, .uses = PARAMETERS_OF_CLASS},
    {"qos_policy", take_policy, .uses = PARAMETERS_OF_CLASS | PARAMETERS_MUTABLE},
    {"qos", take_qos, .uses = PARAMETERS_OF_CLASS | PARAMETERS_MUTABLE},
    {"protocol", take_protocol, PARAMETERS_OF_CLASS | PARAMETERS_OF_CONTEXT,
     PARAMETER_LABEL("protocol")},
    {"dedicated", take_flag_as_label, PARAMETERS_OF_CLASS | PARAMETERS_OF_CONTEXT,
     PARAMETER_LABEL("dedicated")},
    {KUBERNETES_PREFIX "pvc/name", take_label, .uses = PARAMETERS_OF_CLASS},
    {KUBERNETES_PREFIX "pvc/namespace", take_label, .uses = PARAMETERS_OF_CLASS},
    {KUBERNETES_PREFIX "volumesnapshot/name", take_label, .uses = PARAMETERS_OF_SNAPSHOT},
    {KUBERNETES_PREFIX "volumesnapshot/namespace", take_label, .uses = PARAMETERS_OF_SNAPSHOT},
};

static int apply(const Csi__Pair *pair, enum parameter_use use, json_t *body, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(parameters); i++) {
        const struct parameter *known = &parameters[i];
        if (known->uses & use && strcmp(known->key, pair->key) == 0)
            return known->take(known, pair->value, body, error);
    }
    if (use == PARAMETERS_OF_CONTEXT ||
        strncmp(pair->key, KUBERNETES_PREFIX, strlen(KUBERNETES_PREFIX)) == 0)
        return 0;
    return error_set(error, -EINVAL, "%s",
                     use == PARAMETERS_OF_CLASS
                         ? "is none of pool, protocol, qos_policy, qos, thick and dedicated"
                     : use == PARAMETERS_MUTABLE ? "cannot be changed; only qos_policy and qos can"
                                                 : "is unknown; a snapshot takes none");
}

int parameters_apply(struct call *call, struct map map, enum parameter_use use, json_t *body)
{
    struct error cause;

    for (size_t i = 0; i < map.count; i++) {
        if (apply(map.pairs[i], use, body, &cause) < 0)
            return call_refuse(call, GRPC_INVALID_ARGUMENT, "the parameter '%.128s' %s",
                               map.pairs[i]->key, cause.text);
    }
    return 0;
}

const char *parameters_label(const json_t *object, const char *label)
{
    return json_optional_text(json_object_get(object, "labels"), label);
}
