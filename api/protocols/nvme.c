/* NVMe over RDMA and over TCP: the session's names and secrets, as arguments for `nvme connect`. */
#include "api/nodes/status.h"
#include "api/protocols/driver.h"
#include "auth/interchange.h"
#include "common/hex.h"
#include "model/nvme_names.h"

/* Linux would wait 10 s between attempts. */
#define RECONNECT_ARGUMENT "--reconnect-delay=1"

/* It saves a PDU on each read. */
#define NO_FLOW_CONTROL_ARGUMENT "--disable-sqflow"

enum {
    TLS_IDENTITY_MAX_BYTES = 512
};

static int refuse_without_rdma(struct problem *problem)
{
    return refusal_set(
        problem, "no_nvme_listener",
        "The storage node does not listen for NVMe over RDMA. The operator must start it with "
        "--nvme-rdma IP:PORT.");
}

static int refuse_without_tcp(struct problem *problem)
{
    return refusal_set(
        problem, "no_nvme_listener",
        "The storage node does not listen for NVMe over TCP. The operator must start it with "
        "--nvme-tcp IP:PORT.");
}

/* A host is not told why a connect fails, so a new attachment has the quotas checked in advance. An
 * admin queue and one queue for IO have to fit. */
static json_t *order_credential(const struct credential_needs *needs)
{
    return json_pack("{so*}", "connections", needs->is_new ? json_integer(2) : NULL);
}

static bool are_words(const json_t *object, const char *const *names)
{
    for (; *names; names++) {
        if (!node_text_is_word(json_optional_text(object, *names) ?: ""))
            return false;
    }
    return true;
}

static bool has_dhchap_secrets(const json_t *secrets)
{
    return are_words(secrets, LIST("host_secret", "controller_secret"));
}

static int read_psk(const json_t *secrets, uint8_t psk[INTERCHANGE_KEY_BYTES])
{
    return hex_decode(psk, INTERCHANGE_KEY_BYTES, json_optional_text(secrets, "tls_psk") ?: "");
}

static bool has_tls_key(const json_t *secrets)
{
    const char *identity = json_optional_text(secrets, "tls_identity") ?: "";
    uint8_t psk[INTERCHANGE_KEY_BYTES];
    size_t length = 0;

    while (identity[length] >= ' ' && identity[length] <= '~')
        length++;
    return !identity[length] && length > 0 && length <= TLS_IDENTITY_MAX_BYTES &&
           are_words(secrets, LIST("tls_key")) && read_psk(secrets, psk) == 0;
}

static json_t *read_credential(json_t *reply, json_t *secrets)
{
    if (!are_words(reply, LIST("subsystem_nqn", "host_nqn")))
        return NULL;
    json_t *credential = json_pack(
        "{ss ss ss*}", "subsystem_nqn", json_optional_text(reply, "subsystem_nqn"), "host_nqn",
        json_optional_text(reply, "host_nqn"), "host_id", json_optional_text(reply, "host_id"));
    if (json_is_object(secrets))
        json_object_update(credential, secrets);
    return credential;
}

/* A host that is admitted by its address has no secrets. */
static json_t *read_rdma_secret(json_t *reply)
{
    json_t *secrets = json_object_get(reply, "secrets");

    return json_is_null(secrets) || has_dhchap_secrets(secrets) ? read_credential(reply, secrets)
                                                                : NULL;
}

/* A host that is admitted by its address has only the TLS key. */
static json_t *read_tcp_secret(json_t *reply)
{
    json_t *secrets = json_object_get(reply, "secrets");
    bool is_by_address =
        !json_object_get(secrets, "host_secret") && !json_object_get(secrets, "controller_secret");

    return has_tls_key(secrets) && (is_by_address || has_dhchap_secrets(secrets))
               ? read_credential(reply, secrets)
               : NULL;
}

/* Only a path over TCP has the field. */
static bool is_tcp(const json_t *path)
{
    return json_object_get(path, "tls");
}

/* Given only `tls_key`, libnvme would derive a key for each path, and revoke that of the path
 * before, which could then never reconnect. Given the identity and the derived key, it adds that
 * key only if the keyring lacks it. */
static json_t *render_tls_arguments(const json_t *credential)
{
    char text[INTERCHANGE_TEXT_SIZE];
    uint8_t psk[INTERCHANGE_KEY_BYTES];

    if (read_psk(credential, psk) < 0 || !interchange_format(text, INTERCHANGE_TLS, psk))
        return NULL;
    return json_pack(
        "[s o o]", "--tls",
        json_sprintf("--tls-key-identity=%s", json_optional_text(credential, "tls_identity")),
        json_sprintf("--tls-key=%s", text));
}

static int add_tcp_arguments(json_t *arguments, const json_t *path, const json_t *credential)
{
    json_auto_t *tls =
        listener_requires_tls(path) ? render_tls_arguments(credential) : json_array();

    return json_array_append_new(arguments, json_string(NO_FLOW_CONTROL_ARGUMENT))
               ?: json_array_extend(arguments, tls);
}

static json_t *render_arguments(const json_t *path, const json_t *credential)
{
    static const char *const flags[][2] = {
        {"nqn", "subsystem_nqn"},
        {"hostnqn", "host_nqn"},
        {"hostid", "host_id"},
        {"dhchap-secret", "host_secret"},
        {"dhchap-ctrl-secret", "controller_secret"},
    };
    json_auto_t *arguments =
        json_pack("[s o o s]", is_tcp(path) ? "--transport=tcp" : "--transport=rdma",
                  json_sprintf("--traddr=%s", json_optional_text(path, "address")),
                  json_sprintf("--trsvcid=%lld", json_integer_value(json_object_get(path, "port"))),
                  RECONNECT_ARGUMENT);

    for (size_t i = 0; i < ARRAY_COUNT(flags); i++) {
        const char *value = json_optional_text(credential, flags[i][1]);
        if (value &&
            json_array_append_new(arguments, json_sprintf("--%s=%s", flags[i][0], value)) < 0)
            return NULL;
    }
    if (is_tcp(path) && add_tcp_arguments(arguments, path, credential) < 0)
        return NULL;
    return json_incref(arguments);
}

/* The paths that are up come first. */
static json_t *render_paths(const json_t *paths, const json_t *credential)
{
    json_auto_t *rendered = json_array();
    size_t index, up_count = 0;
    json_t *path;

    json_array_foreach (paths, index, path) {
        json_t *is_up = json_object_get(path, "up");
        json_t *item = json_pack("{sO sO sO sO* so}", "address", json_object_get(path, "address"),
                                 "port", json_object_get(path, "port"), "up", is_up, "tls",
                                 json_object_get(path, "tls"), "connect_args",
                                 render_arguments(path, credential));
        if (json_array_insert_new(rendered, json_is_true(is_up) ? up_count++ : index, item) < 0)
            return NULL;
    }
    return json_incref(rendered);
}

static json_t *render_access(const struct attachment *attachment, json_t *credential,
                             const json_t *listeners)
{
    json_auto_t *paths = render_paths(listeners, credential);
    char text[UUID_TEXT_SIZE];
    uint8_t uuid[UUID_BYTES];

    namespace_uuid(uuid, attachment->id, attachment->session_id);
    json_auto_t *nvme = json_pack("{sO sO ss}", "connect_args",
                                  json_object_get(json_array_get(paths, 0), "connect_args"),
                                  "paths", paths, "namespace_uuid", uuid_format(text, uuid));
    return json_object_update(nvme, credential) < 0 ? NULL : json_pack("{sO}", "nvme", nvme);
}

const struct protocol_driver nvme_rdma_driver = {
    .refuse_unserved = refuse_without_rdma,
    .order_credential = order_credential,
    .read_secret = read_rdma_secret,
    .render_access = render_access,
};

const struct protocol_driver nvme_tcp_driver = {
    .refuse_unserved = refuse_without_tcp,
    .order_credential = order_credential,
    .read_secret = read_tcp_secret,
    .render_access = render_access,
};
