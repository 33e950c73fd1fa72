#include "host/agent/options.h"

#include <errno.h>
#include <string.h>

#include "client/client.h"
#include "client/token.h"

int options_take_api(void *options, const struct setting_value *value, struct error *error)
{
    return client_check_server(value->text, error) ?: setting_take_text(options, value, error);
}

int options_take_fused_reads(void *context, const struct setting_value *value, struct error *error)
{
    static const char *const words[] = {[FUSED_READS_AUTO] = "auto",
                                        [FUSED_READS_NEVER] = "never",
                                        [FUSED_READS_ALWAYS] = "always"};
    struct options *options = context;

    for (enum fused_reads when = 0; when < ARRAY_COUNT(words); when++) {
        if (strcmp(value->text, words[when]) == 0) {
            options->fused_reads = when;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%s' is not auto, always or never", value->text);
}

int options_take_traffic_class(void *context, const struct setting_value *value,
                               struct error *error)
{
    struct options *options = context;

    return traffic_class_parse(value->text, &options->traffic_class, error);
}

int options_load_files(const void *context, struct error *error)
{
    const struct options *options = context;
    char token[CLIENT_TOKEN_SIZE];

    if (options->ca_file && access(options->ca_file, R_OK) < 0)
        return error_set(error, -EINVAL, "cannot read the CA file %s: %m", options->ca_file);
    return client_token_read(token, options->token_file, error);
}

#define AT(field) .offset = offsetof(struct options, field)

static const struct setting settings[] = {
    SETTING_API,
    {"token-file", "FILE", "the host's token; it is read anew for each request", setting_take_text,
     AT(token_file), .traits = SETTING_REQUIRED_TO_SERVE | SETTING_CREDENTIAL},
    SETTING_CA_FILE,
    {"host", "HOST", "this host's name in Berth (default the machine's)", setting_take_text,
     AT(host)},
    SETTINGS_OF_RECONCILER,
    SETTINGS_END,
};

const struct program agent_program = {
    .name = "berth-agent",
    .summary = "keep a compute host's Berth volumes mapped",
    .description = "Keeps this compute host's volumes mapped, and hides outages from their users.",
    .config_path = CONFIG_DIRECTORY "/agent.conf",
    .settings = settings,
    .options_bytes = sizeof(struct options),
    .load_files = options_load_files,
};
