/* NBD: the attachment's export name and key, as URIs and as options for qemu. */
#include <stdio.h>

#include "api/protocols/driver.h"
#include "common/json/fields.h"

#define URI_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/"

enum {
    ESCAPED_SIZE = 3 * NODE_TEXT_MAX_BYTES + 1,
    /* Without it, qemu fails IO while the node restarts. The agent queues IO for as long. */
    QEMU_RECONNECT_SECONDS = 600,
};

static int refuse_unserved(struct problem *problem)
{
    return refusal_set(problem, "no_nbd_listener",
                       "The storage node does not listen for NBD. The operator must start it with "
                       "--nbd IP:PORT.");
}

static json_t *read_secret(json_t *reply)
{
    const char *name, *identity, *key;

    if (json_unpack(reply, "{ss ss ss}", "name", &name, "tls_identity", &identity, "tls_key",
                    &key) < 0 ||
        !*name || name[strspn(name, URI_SAFE)] || !id_is_valid(identity, NULL))
        return NULL;
    return json_incref(reply);
}

static const char *escape_for_uri(char escaped[ESCAPED_SIZE], const char *text)
{
    char *end = escaped;

    for (; *text; text++)
        end += sprintf(end, strchr(URI_SAFE, *text) ? "%c" : "%%%02X", (unsigned char)*text);
    *end = '\0';
    return escaped;
}

static int port_of(const json_t *listener)
{
    return json_integer_value(json_object_get(listener, "port"));
}

static json_t *render_uri(const json_t *listener, const json_t *secret)
{
    const char *host = json_optional_text(listener, "host"),
               *name = json_optional_text(secret, "name");
    bool tls = listener_requires_tls(listener);
    char start[16 + ID_SIZE], path[ESCAPED_SIZE];

    snprintf(start, sizeof(start), "%s%s://%s%s", tls ? "nbds" : "nbd", host ? "" : "+unix",
             tls ? json_optional_text(secret, "tls_identity") : "", tls ? "@" : "");
    if (!host)
        return json_sprintf("%s/%s?socket=%s", start, name,
                            escape_for_uri(path, json_optional_text(listener, "path")));
    return json_sprintf(strchr(host, ':') ? "%s[%s]:%d/%s" : "%s%s:%d/%s", start, host,
                        port_of(listener), name);
}

/* A listener that requires TLS is the likeliest to be in reach of a client that wants TLS. */
static const json_t *listener_for_tls(const json_t *listeners)
{
    const json_t *listener;
    size_t index;

    json_array_foreach (listeners, index, listener) {
        if (listener_requires_tls(listener))
            return listener;
    }
    return json_array_get(listeners, 0);
}

/* The key's object is named after the attachment, so that one qemu can open several. A node's
 * listeners have no commas, which qemu would need doubled. */
static json_t *render_tls(const json_t *listeners, const json_t *secret)
{
    const json_t *listener = listener_for_tls(listeners);
    const char *identity = json_optional_text(secret, "tls_identity"),
               *host = json_optional_text(listener, "host");
    json_auto_t *server =
        host ? json_sprintf("inet,server.host=%s,server.port=%d", host, port_of(listener))
             : json_sprintf("unix,server.path=%s", json_optional_text(listener, "path"));

    if (!server)
        return NULL;
    return json_pack(
        "{sb ss ss so so}", "required", listener_requires_tls(json_array_get(listeners, 0)),
        "username", identity, "key", json_optional_text(secret, "tls_key"), "qemu_object",
        json_sprintf("tls-creds-psk,id=%s,endpoint=client,username=%s", identity, identity),
        "qemu_image_opts",
        json_sprintf("driver=nbd,server.type=%s,export=%s,tls-creds=%s,reconnect-delay=%d",
                     json_string_value(server), json_optional_text(secret, "name"), identity,
                     QEMU_RECONNECT_SECONDS));
}

static json_t *render_access(UNUSED const struct attachment *attachment, json_t *secret,
                             const json_t *listeners)
{
    json_auto_t *uris = json_array();
    const json_t *listener;
    size_t index;

    json_array_foreach (listeners, index, listener) {
        if (json_array_append_new(uris, render_uri(listener, secret)) < 0)
            return NULL;
    }
    return json_pack("{s{sO sO ss so}}", "nbd", "uri", json_array_get(uris, 0), "uris", uris,
                     "export_name", json_optional_text(secret, "name"), "tls",
                     render_tls(listeners, secret));
}

const struct protocol_driver nbd_driver = {
    .refuse_unserved = refuse_unserved,
    .read_secret = read_secret,
    .render_access = render_access,
};
