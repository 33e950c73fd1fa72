#include "host/drivers/nvme_keys.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "auth/nvme_tls.h"
#include "common/hex.h"
#include "common/text.h"

#define KEY_TYPE "psk"

static bool is_nvme_keyring(key_serial_t key)
{
    char description[64] = "";

    keyctl_describe(key, description, sizeof(description) - 1);
    return fnmatch("keyring;0;0;????????;.nvme", description, 0) == 0;
}

/* Returns 0 if there is none. The library's search would stop at any user's keyring of that name.
 */
static key_serial_t find_keyring(void)
{
    FILE *keys = fopen("/proc/keys", "re");
    key_serial_t found = 0;
    char row[256];

    if (!keys)
        return 0;
    while (!found && fgets(row, sizeof(row), keys)) {
        key_serial_t key = strtol(row, NULL, 16);
        found = strstr(row, " .nvme: ") && is_nvme_keyring(key) ? key : 0;
    }
    fclose(keys);
    return found;
}

/* Before Linux 6.12 and its backports, a search had to name the whole identity. The trial's key is
 * in a keyring that only this thread has. */
static bool finds_keys_by_start(void)
{
    key_serial_t trial = add_key(KEY_TYPE, "berth trial", "0", 1, KEY_SPEC_THREAD_KEYRING);

    if (trial < 0)
        return false;
    bool is_found = keyctl_search(KEY_SPEC_THREAD_KEYRING, KEY_TYPE, "berth tria", 0) == trial;
    keyctl_unlink(trial, KEY_SPEC_THREAD_KEYRING);
    return is_found;
}

bool nvme_keys_are_supported(void)
{
    return find_keyring() && finds_keys_by_start();
}

bool nvme_key_is_of_session(const char *identity, const char *session_id)
{
    struct nvme_tls_identity parts;
    char id[ID_SIZE];

    return nvme_tls_read_identity(identity, &parts) &&
           subsystem_read_session(parts.subsystem_nqn, id) && text_equals(id, session_id);
}

/* The kernel describes a key as "TYPE;UID;GID;PERMISSIONS;IDENTITY". Returns NULL unless it is one
 * of the session's. */
static const char *identity_in(const char *description, const char *session_id)
{
    if (!description || !text_starts_with(description, KEY_TYPE ";"))
        return NULL;
    for (unsigned field = 0; field < 4; field++)
        description = strchr(description, ';') + 1;
    return nvme_key_is_of_session(description, session_id) ? description : NULL;
}

/* A pass over the keyring, which removes the session's keys. */
struct sweep {
    const char *session_id;
    const char *spared_identity; /* or NULL */
    key_serial_t replaced;       /* by the spared key; this thread keeps it alive */
    int failure;
};

static int sweep_key(key_serial_t keyring, key_serial_t key, char *description, UNUSED int length,
                     void *context)
{
    struct sweep *sweep = context;
    const char *identity = identity_in(description, sweep->session_id);

    if (!identity || text_equals(identity, sweep->spared_identity ?: ""))
        return 0;
    if (sweep->spared_identity && !sweep->replaced &&
        keyctl_link(key, KEY_SPEC_THREAD_KEYRING) == 0)
        sweep->replaced = key;
    if (keyctl_unlink(key, keyring) < 0 && errno != ENOENT && errno != ENOKEY)
        sweep->failure = errno;
    return 0;
}

/* Adding an identity again would destroy the key that a handshake may be using. */
static key_serial_t find_or_add(key_serial_t keyring, const char *identity, const char *psk)
{
    key_serial_t key = keyctl_search(keyring, KEY_TYPE, identity, 0);
    uint8_t bytes[NVME_TLS_KEY_BYTES];

    if (key > 0)
        return key;
    key = hex_decode(bytes, sizeof(bytes), psk);
    if (key == 0)
        key = add_key(KEY_TYPE, identity, bytes, sizeof(bytes), keyring);
    explicit_bzero(bytes, sizeof(bytes));
    /* By default only those who have linked the keyring could read it. tlshd tries that only when
     * it starts, which can be before the keyring exists. */
    if (key > 0 && keyctl_setperm(key, KEY_POS_ALL | KEY_USR_VIEW | KEY_USR_READ) < 0)
        return -errno;
    return key == -1 ? -errno : key;
}

/* The new key comes before the old one goes: Linux gives up a controller that finds none. */
int nvme_key_install(const char *session_id, const char *identity, const char *psk,
                     struct nvme_key_change *change, struct error *error)
{
    struct sweep sweep = {session_id, .spared_identity = identity};
    key_serial_t keyring = find_keyring();

    /* Only a thread that has a link to the keyring may find and link the keys in it. */
    if (keyctl_link(keyring, KEY_SPEC_THREAD_KEYRING) < 0)
        return error_set(error, -EIO, "cannot use the kernel's keyring .nvme: %m");
    key_serial_t key = find_or_add(keyring, identity, psk);
    if (key > 0)
        recursive_key_scan(keyring, sweep_key, &sweep);
    keyctl_unlink(keyring, KEY_SPEC_THREAD_KEYRING);
    *change = (struct nvme_key_change){MAX(key, 0), sweep.replaced};
    if (key < 0 || sweep.failure)
        return error_set(error, -EIO, "cannot put its TLS key into the kernel's keyring .nvme: %s",
                         strerror(sweep.failure ?: -key));
    return 0;
}

void nvme_key_change_done(struct nvme_key_change *change)
{
    if (change->replaced)
        keyctl_unlink(change->replaced, KEY_SPEC_THREAD_KEYRING);
}

int nvme_keys_remove(const char *session_id, struct error *error)
{
    struct sweep sweep = {.session_id = session_id};
    key_serial_t keyring = find_keyring();

    if (keyring)
        recursive_key_scan(keyring, sweep_key, &sweep);
    if (sweep.failure)
        return error_set(error, -EIO, "cannot remove a TLS key from the kernel's keyring .nvme: %s",
                         strerror(sweep.failure));
    return 0;
}
