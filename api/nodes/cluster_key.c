#include "api/nodes/cluster_key.h"

#include <assert.h>

#include "api/catalog/header.h"
#include "common/file.h"
#include "common/log.h"

static_assert((int)KEY_PIN_SIZE <= NODE_PIN_SIZE, "the records have room for a pin");

static int read_key(const char *path, char pem[PINNED_KEY_PEM_SIZE], char pin[KEY_PIN_SIZE],
                    struct error *error)
{
    int r = read_small_file(path, pem, PINNED_KEY_PEM_SIZE);

    if (r < 0)
        return error_set(error, r,
                         "cannot read the cluster's key %s: %s; copy it from another "
                         "berth-api of this catalog",
                         path, strerror(-r));
    if (key_pin_of_pem(pem, pin) < 0)
        return error_set(error, -EINVAL, "%s is not a cluster's key", path);
    return 0;
}

int cluster_key_read(struct sql_db *db, const char *path, char pem[PINNED_KEY_PEM_SIZE],
                     struct error *error)
{
    struct catalog_header header;
    char pin[KEY_PIN_SIZE];
    int r = header_load(db, &header);

    if (r < 0 || !*header.pin)
        return r < 0 ? error_set(error, r, "cannot read the catalog: %s", strerror(-r)) : 0;
    r = read_key(path, pem, pin, error);
    if (r == 0 && !text_equals(pin, header.pin))
        return error_set(error, -EKEYREJECTED,
                         "%s is another cluster's key; copy the right one from "
                         "another berth-api of this catalog",
                         path);
    return r ?: 1;
}

int cluster_key_check(struct sql_db *db, const char *path, struct error *error)
{
    char pem[PINNED_KEY_PEM_SIZE];
    int r = cluster_key_read(db, path, pem, error);

    explicit_bzero(pem, sizeof(pem));
    return r < 0 ? r : 0;
}

static int make_key(const char *path, char pem[PINNED_KEY_PEM_SIZE], struct error *error)
{
    uint8_t seed[PINNED_KEY_SEED_BYTES];

    random_bytes(seed, sizeof(seed));
    int r = pinned_key_make(seed, pem) ?: write_private_file(path, pem, strlen(pem));
    if (r < 0)
        return error_set(error, r, "cannot write the cluster's key %s: %s", path, strerror(-r));
    log_info("wrote the cluster's key to %s; every berth-api of this catalog needs a copy", path);
    return 0;
}

int cluster_key_prepare(struct sql_db *db, const char *path, char pin[KEY_PIN_SIZE],
                        struct error *error)
{
    char pem[PINNED_KEY_PEM_SIZE];
    int r = cluster_key_read(db, path, pem, error);

    if (r == 0 && access(path, F_OK) < 0)
        r = make_key(path, pem, error);
    if (r >= 0)
        r = read_key(path, pem, pin, error);
    explicit_bzero(pem, sizeof(pem));
    return r ?: header_set_pin_once(db, pin);
}
