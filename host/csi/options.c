#include "host/csi/options.h"

#include <errno.h>
#include <string.h>

#include "client/token.h"
#include "model/name.h"

#define SCHEME "unix://"

static int take_endpoint(void *options, const struct setting_value *value, struct error *error)
{
    struct setting_value path = *value;

    if (strncmp(value->text, SCHEME, strlen(SCHEME)) != 0 || !value->text[strlen(SCHEME)])
        return error_set(error, -EINVAL, "'%s' is not " SCHEME "PATH", value->text);
    path.text += strlen(SCHEME);
    return setting_take_socket(options, &path, error);
}

/* The node service uses this token too, unless --host-token-file replaces it. */
static int take_token_file(void *context, const struct setting_value *value,
                           UNUSED struct error *error)
{
    struct csi_options *options = context;

    options->token_file = options->agent.token_file = value->text;
    return 0;
}

static int take_name(void *options, const struct setting_value *value, struct error *error)
{
    if (!name_is_valid(value->text))
        return error_set(error, -EINVAL,
                         "'%s' is not a name: up to %d ASCII letters, digits, '.', '_' and '-'",
                         value->text, NAME_MAX_BYTES);
    return setting_take_text(options, value, error);
}

static int take_tenant(void *options, const struct setting_value *value, struct error *error)
{
    return (id_is_valid(value->text, "ten") ? setting_take_text : take_name)(options, value, error);
}

static int load_files(const void *context, struct error *error)
{
    const struct csi_options *options = context;
    char token[CLIENT_TOKEN_SIZE];

    if (!options->tenant && !options->agent.host)
        return error_set(error, -EINVAL,
                         "give --tenant for a controller, --node for a node, or both; see --help");
    return options_load_files(&options->agent, error)
               ?: client_token_read(token, options->token_file, error);
}

#define AT(field) .offset = offsetof(struct csi_options, field)

static const struct setting settings[] = {
    {"endpoint", "unix://PATH", "the socket for the orchestrator", take_endpoint, AT(socket_path),
     .traits = SETTING_REQUIRED},
    SETTING_API,
    {"token-file", "FILE", "the tenant's token, or for a node alone the host's", take_token_file,
     .traits = SETTING_REQUIRED_TO_SERVE | SETTING_CREDENTIAL},
    SETTING_CA_FILE,
    {"tenant", "NAME", "be a controller, for this tenant and those that secrets name", take_tenant,
     AT(tenant)},
    {"node", "NAME", "be a node, which is the host of this name in Berth", take_name,
     AT(agent.host)},
    {"host-token-file", "FILE", "the host's token, for a node that is also a controller",
     setting_take_text, AT(agent.token_file), .partner = "node", .traits = SETTING_CREDENTIAL},
    SETTINGS_OF_RECONCILER,
    SETTINGS_END,
};

const struct program csi_program = {
    .name = "berth-csi",
    .summary = "provide Berth volumes to Kubernetes and Nomad",
    .description = "Serves the Container Storage Interface, as a controller, a node or both.",
    .config_path = CONFIG_DIRECTORY "/csi.conf",
    .settings = settings,
    .options_bytes = sizeof(struct csi_options),
    .load_files = load_files,
};
