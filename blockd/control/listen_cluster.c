#include "blockd/control/listen_cluster.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/log_limit.h"
#include "common/net/server_certificate.h"
#include "model/node_protocol.h"

/* The TLS key is derived from the node's secret key, so restoring that secret restores the TLS
 * key. */
int cluster_make_key(struct node *node, struct error *error)
{
    uint8_t seed[PINNED_KEY_SEED_BYTES];
    char pem[PINNED_KEY_PEM_SIZE];

    credential_sign(&node->key, "berth node tls", seed);
    int r = pinned_key_make(seed, pem) ?: key_pin_of_pem(pem, node->pin) ?: certificate_use(pem);
    explicit_bzero(seed, sizeof(seed));
    explicit_bzero(pem, sizeof(pem));
    return r < 0 ? error_set(error, r, "cannot make the node's TLS key: %s", strerror(-r)) : 0;
}

int cluster_listen_at(struct node *node, const char *address, struct error *error)
{
    struct http_server_config config = {
        .handle = node->handle_rpc,
        .context = node,
        .has_tls = true,
        .has_one_client = true,
        .takes_request_ids = true,
        .body_max_bytes = MOVE_CHUNK_MAX_BYTES,
    };
    struct http_server *server;

    if (node->cluster_server && strcmp(address, node->cluster_address) == 0)
        return 0;
    if (endpoint_parse(address, PEER_DEFAULT_PORT, &config.address.endpoint) < 0)
        return error_set(error, -EINVAL, "'%s' is not a numeric IP:PORT", address);
    int r = http_server_start(&config, &server, error);
    if (r < 0)
        return r;
    http_server_stop(node->cluster_server);
    node->cluster_server = server;
    snprintf(node->cluster_address, sizeof(node->cluster_address), "%s", address);
    log_info("listening for berth-api on %s, with TLS", address);
    return 0;
}

static int load(struct node *node, char address[ENDPOINT_TEXT_SIZE])
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row, "SELECT address, api_pin FROM node WHERE address IS NOT NULL");

    if (r < 0)
        return r;
    sql_copy_text(row, 0, address, ENDPOINT_TEXT_SIZE);
    certificate_trust_client(sql_text(row, 1));
    return 0;
}

/* The address may be configured only after the node has started. Volumes must not wait for it, so
 * the main loop retries. */
void cluster_listen_if_joined(struct node *node)
{
    char address[ENDPOINT_TEXT_SIZE];
    struct error error;

    if (pthread_mutex_trylock(&node->membership_lock))
        return;
    if (!node->cluster_server && load(node, address) == 0 &&
        cluster_listen_at(node, address, &error) < 0)
        log_error_about(
            "the listener for berth-api",
            "berth-api cannot reach this node: %s; for a new address, run `berthctl node "
            "join` again",
            error.text);
    pthread_mutex_unlock(&node->membership_lock);
}

void cluster_stop_listening(struct node *node)
{
    http_server_stop(node->cluster_server);
    node->cluster_server = NULL;
}

int cluster_store_membership(struct node *node, const char *address, const char *pin)
{
    NODE_LOCKED(node);
    int r = sql_run(node->db, "UPDATE node SET address = $1, api_pin = $2", SQL_TEXT(address),
                    SQL_TEXT(pin));

    if (r == 0)
        certificate_trust_client(pin);
    return r;
}
