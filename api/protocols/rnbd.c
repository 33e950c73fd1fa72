/* RNBD: the session's credential, in a line for the kernel's map_device. */
#include "api/nodes/status.h"
#include "api/protocols/driver.h"
#include "model/record_json.h"
#include "model/rnbd_session_name.h"

static int refuse_unserved(struct problem *problem)
{
    return refusal_set(problem, "no_rdma_listener",
                       "The storage node does not listen for RDMA. The operator must start it with "
                       "--rdma IP:PORT, on a card that `berthctl doctor` finds fit for RNBD.");
}

/* The client opens a connection for each CPU, and one more. */
static json_t *order_credential(const struct credential_needs *needs)
{
    return json_pack("{so* so*}", "fused_reads", needs->fused_reads ? json_true() : NULL,
                     "connections",
                     needs->host_cpus ? json_integer((json_int_t)needs->host_cpus + 1) : NULL);
}

static json_t *read_secret(json_t *reply)
{
    json_int_t generation, expires_at;
    const char *name;
    int spent;

    if (json_unpack(reply, "{sI ss sb sI}", "generation", &generation, "name", &name, "spent",
                    &spent, "expires_at", &expires_at) < 0 ||
        !node_text_is_word(name))
        return NULL;
    return json_pack("{sI sb so ss}", "generation", generation, "spent", spent, "expires_at",
                     time_to_json(expires_at), "session_name", name);
}

/* Best is a path that is up and serves every host. */
static int rank(const json_t *path)
{
    return 2 * json_is_true(json_object_get(path, "up")) + !listener_needs_fused_reads(path);
}

/* A map fails unless all its paths come up, so it gets only those of the best rank. The kernel
 * applies a dest_port only to the paths after it. */
static json_t *render_rnbd(const struct attachment *attachment, const char *session_name,
                           const json_t *paths)
{
    const char *id = attachment->id;
    json_auto_t *words = json_string("");
    bool only_fused = false;
    int best = 0;
    const json_t *path;
    size_t index;

    json_array_foreach (paths, index, path)
        best = MAX(best, rank(path));
    json_array_foreach (paths, index, path) {
        if (rank(path) < best)
            continue;
        only_fused = listener_needs_fused_reads(path);
        json_t *longer = json_sprintf("%s dest_port=%lld path=%s", json_string_value(words),
                                      json_integer_value(json_object_get(path, "port")),
                                      json_optional_text(path, "address"));
        json_decref(words);
        words = longer;
        if (!words)
            return NULL;
    }
    return json_pack("{so ss ss so*}", "map_device",
                     json_sprintf("sessname=%s%s device_path=%s access_mode=%s", session_name,
                                  json_string_value(words), id,
                                  attachment_mode_names[attachment->mode]),
                     "session_name", session_name, "device_path", id, "needs_fused_reads",
                     only_fused ? json_true() : NULL);
}

static json_t *render_access(const struct attachment *attachment, json_t *secret,
                             const json_t *listeners)
{
    json_t *rnbd = render_rnbd(attachment, json_optional_text(secret, "session_name"), listeners);
    bool is_fused = session_name_is_fused(json_optional_text(secret, "session_name"));

    json_object_del(secret, "session_name");
    return json_pack("{sO so sb}", "credential", secret, "rnbd", rnbd, "fused_reads", is_fused);
}

const struct protocol_driver rnbd_driver = {
    .refuse_unserved = refuse_unserved,
    .order_credential = order_credential,
    .read_secret = read_secret,
    .render_access = render_access,
};
