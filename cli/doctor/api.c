/* Checks that the API answers, with the same settings that berthctl and berth-agent use. */
#include <string.h>

#include "cli/doctor/checks.h"
#include "common/file.h"

/* A config file's settings for reaching the API. */
struct access {
    char server[CONFIG_LINE_MAX_BYTES], host[CONFIG_LINE_MAX_BYTES];
    char token_file[PATH_MAX], ca_file[PATH_MAX];
};

static int take_entry(void *context, const struct config_entry *entry, struct error *error)
{
    struct access *access = context;

    if (strcmp(entry->key, "api") == 0)
        snprintf(access->server, sizeof(access->server), "%s", entry->value);
    if (strcmp(entry->key, "host") == 0)
        snprintf(access->host, sizeof(access->host), "%s", entry->value);
    if (strcmp(entry->key, "token_file") == 0)
        return config_entry_path(entry, access->token_file, error);
    return strcmp(entry->key, "ca_file") == 0 ? config_entry_path(entry, access->ca_file, error)
                                              : 0;
}

static const char *fix_for(int result, bool is_host)
{
    if (result == -EACCES || result == -ENOENT)
        return is_host ? "run `berthctl join` with a new token for this host"
                       : "run `systemctl restart berth-api`, which makes it take admin.token";
    if (result == -EAGAIN)
        return "run `berthctl doctor` on the server, and read `journalctl -u berth-api -u "
               "berth-blockd` there";
    return "check the address, that berth-api.socket is active, and that no firewall blocks port "
           "7420; `berthctl init --server-name NAME` adds a name to the certificate";
}

static void check_api(struct examination *exam, const char *config_name, bool is_host)
{
    struct access access = {.server = "http://" DEFAULT_API_ADDRESS};
    char path[PATH_MAX], token[CLIENT_TOKEN_SIZE];
    struct client_error error = {0};

    gethostname(access.host, sizeof(access.host));
    path_join(path, exam->directory, config_name);
    if (config_file_read(path, take_entry, &access, &error.message) < 0 ||
        client_token_read(token, access.token_file, &error.message) < 0) {
        report(exam, VERDICT_FAILURE, "api", "correct that, and run this as root", "%s",
               error.message.text);
        return;
    }
    const struct client client = {access.server, token, *access.ca_file ? access.ca_file : NULL};
    int r = client_check_ready(&client, &error)
                ?: client_call(&client, "GET",
                               is_host ? CLIENT_PATH("hosts", access.host, "attachments")
                                       : CLIENT_PATH("nodes"),
                               NULL, NULL, &error);
    if (r < 0)
        report(exam, VERDICT_FAILURE, "api", fix_for(r, is_host), "%s", error.message.text);
    else
        report(exam, VERDICT_OK, "api", NULL, "%s is ready, and takes the %s's token",
               access.server, is_host ? "host" : "operator");
}

void check_api_of_server(struct examination *exam)
{
    check_api(exam, "berthctl.conf", false);
}

void check_api_of_host(struct examination *exam)
{
    check_api(exam, "agent.conf", true);
}
