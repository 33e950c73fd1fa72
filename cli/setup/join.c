/* `berthctl join`: makes this machine a compute host. */
#include <string.h>

#include "cli/core/request.h"
#include "cli/output/terminal.h"
#include "cli/setup/config_draft.h"
#include "cli/setup/lvm.h"
#include "common/file.h"
#include "common/json/fields.h"
#include "host/linux/traffic_class.h"

#define TOKEN_NAME "agent.token"
#define BLKID_NAME "blkid.conf"
#define CA_NAME "agent-ca.crt"

static int check_hosts_token(const struct client *client, const char *host,
                             struct client_error *error)
{
    int r =
        client_call(client, "GET", CLIENT_PATH("hosts", host, "attachments"), NULL, NULL, error);

    if (r == -ENOENT || (r < 0 && client_error_is(error, "forbidden")))
        return client_fail(error, -EACCES,
                           "the token is neither the operator's nor that of the host %s", host);
    return MIN(r, 0);
}

static bool has_good_token(const struct setup *setup, const struct invocation *call,
                           const char *host, char token[CLIENT_TOKEN_SIZE])
{
    const struct client client = {call->client.server, token, call->client.ca_file};
    struct client_error ignored = {0};

    return client_token_read(token, setup_path(setup, TOKEN_NAME).text, &ignored.message) == 0 &&
           check_hosts_token(&client, host, &ignored) == 0;
}

static int issue_token(struct invocation *call, const char *host, char token[CLIENT_TOKEN_SIZE])
{
    json_auto_t *body = json_object(), *reply = NULL;
    int r = client_call(&call->client, "POST", CLIENT_PATH("hosts", host, "tokens"), body, &reply,
                        &call->error);

    if (r < 0)
        return r;
    const char *end = json_optional_text(reply, "expires_at");
    if (end)
        terminal_note(
            "the host's token expires at %s; renew it before with `berthctl join --force`", end);
    return client_token_parse(token, json_text(reply, "token"), "the API's answer",
                              &call->error.message);
}

/* The operator's token is never stored on a host. */
static int provide_token(struct setup *setup, struct invocation *call, const char *host)
{
    json_auto_t *body = json_pack("{s:s}", "name", host);
    char token[CLIENT_TOKEN_SIZE], line[CLIENT_TOKEN_SIZE + 1];

    if (!body)
        return usage_error(call, NOT_TEXT);
    int r = client_call(&call->client, "GET", CLIENT_PATH("hosts", host), NULL, NULL, &call->error);
    if (r == -ENOENT)
        r = client_call(&call->client, "POST", CLIENT_PATH("hosts"), body, NULL, &call->error);
    if (r >= 0) {
        bool keeps = !setup->may_replace && has_good_token(setup, call, host, token);
        r = keeps ? 0 : issue_token(call, host, token);
    } else if (client_error_is(&call->error, "forbidden")) {
        r = check_hosts_token(&call->client, host, &call->error);
        memcpy(token, call->token, sizeof(token));
    }
    if (r < 0)
        return r;
    snprintf(line, sizeof(line), "%s\n", token);
    return setup_write(setup, TOKEN_NAME, line, 0600);
}

static int copy_ca(struct setup *setup, const char *ca_file)
{
    char text[SETUP_TEXT_SIZE];
    ssize_t length = ca_file ? read_small_file(ca_file, text, sizeof(text)) : 0;

    if (length < 0)
        return error_set(setup->error, -EINVAL, "cannot copy the CA file %s: %s", ca_file,
                         strerror(-length));
    if (ca_file && strstr(text, "PRIVATE KEY"))
        return error_set(setup->error, -EINVAL,
                         "%s holds a private key; give --ca-file the certificate alone", ca_file);
    return ca_file ? setup_write(setup, CA_NAME, text, 0644) : 0;
}

static int configure(struct setup *setup, struct invocation *call, const char *host)
{
    const struct replacement replacements[] = {
        {"traffic_class", call->line->values[OPTION_TRAFFIC_CLASS], .may_add = true},
        {"api", .values = LIST(call->client.server)},
        {"token_file", .values = LIST(TOKEN_NAME)},
        {"ca_file", .values = LIST(call->client.ca_file ? CA_NAME : NULL)},
        {"host", .values = LIST(host)},
        {0},
    };
    struct config_draft draft;
    int r = config_draft_make(&draft, setup, "agent.conf", template_agent, replacements)
        ?: provide_token(setup, call, host)
        ?: copy_ca(setup, call->client.ca_file)
        ?: config_draft_write(&draft, setup, "berth-agent");

    if (r < 0 || setup_has(setup, "berthctl.conf"))
        return r;
    /* All but the class, of which a second copy would be forgotten when the first changes. */
    return config_draft_make(&draft, setup, "berthctl.conf", template_berthctl, &replacements[1])
               ?: setup_write(setup, draft.name, draft.text, 0644);
}

/* If udev has no link for a UUID or a label, mount looks for it on every device, and could find it
 * on a tenant's volume. This switches that scan off, except on a host without udev, where mount has
 * no other way. */
static int keep_mount_from_scanning(struct error *error)
{
    struct setup system = {"/etc", .error = error};

    if (setup_has(&system, BLKID_NAME) || access("/run/udev/control", F_OK) < 0)
        return 0;
    return setup_write(&system, BLKID_NAME,
                       "# From berthctl join: mount must not find a UUID on a tenant's volume.\n"
                       "EVALUATE=udev\n",
                       0644);
}

static int join(struct invocation *call)
{
    const char *host = option_host(call->line);
    struct traffic_class class;
    struct setup setup;
    int r = traffic_class_parse(option_value(call->line, OPTION_TRAFFIC_CLASS), &class, &call->error.message) ?: setup_begin(&setup, call) ?: configure(&setup, call, host);

    if (r == 0 && setup.is_live)
        r = lvm_add_filter(setup.error) ?: keep_mount_from_scanning(setup.error);
    if (r == 0)
        r = setup_start(&setup, "berth-agent.service", setup.written);
    if (r > 0)
        terminal_note("this is the host %s; `berthctl doctor` checks that it can map volumes",
                      host);
    else if (r == 0)
        terminal_note("the files are in place; nothing has been started");
    return r;
}

static const struct command command = {
    .summary = "Makes this machine a compute host, and starts berth-agent under systemd.",
    .details =
        "It takes the host's token. Given the operator's, it registers the host and stores a\n"
        "new token of the host's own. It also hides volumes from this machine's LVM and mount.\n"
        "With --force, it takes a new token, and replaces settings in agent.conf that differ.",
    .optional = WITH(HOST) | WITH(TRAFFIC_CLASS) | WITH(CONFIG_DIR) | WITH(FORCE),
    .run = join,
};

const struct command_group join_group = {"join", "set up a compute host", &command, 1};
