#include "host/drivers/nvme_fabrics.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/macros.h"
#include "common/net/interfaces.h"
#include "common/retry.h"
#include "host/drivers/nvme_keys.h"
#include "host/linux/modprobe.h"
#include "host/linux/sysfs.h"
#include "model/nvme_names.h"

#define CORE_PARAMETERS NVME_CORE_MODULE "/parameters"

enum {
    RECONNECT_SECONDS = 1,
    FAIL_FAST_SECONDS = 2,
    OPTIONS_SIZE = 1024,
    SECRET_SIZE = 128,
    HANDSHAKE_SECONDS = 11, /* the kernel gives one up after 10 */
    POLL_MS = 20,
};

int nvme_require(const struct host_protocol *protocol, struct error *error)
{
    char module[32], directory[64];

    snprintf(module, sizeof(module), "nvme-%s", protocol->transport);
    snprintf(directory, sizeof(directory), "/sys/module/%s", protocol->module);
    if (modprobe(module, directory) && access(NVME_FABRICS, F_OK) == 0)
        return 0;
    return error_set(error, -ENODEV,
                     "this kernel has no %s, or there is no " NVME_FABRICS
                     "; install your distribution's general kernel, with all its modules",
                     module);
}

/* RHEL 10 has no `multipath` parameter. There, `iopolicy` tells: it exists only in a kernel that is
 * built with native multipath. */
bool nvme_has_native_multipath(void)
{
    char flag[8];

    if (sysfs_read(CORE_PARAMETERS, "multipath", flag, sizeof(flag)) == 0)
        return *flag == 'Y';
    return access(CORE_PARAMETERS "/iopolicy", F_OK) == 0;
}

/* Reads a subsystem's NQN from the file. Returns whether the subsystem is Berth's, and if so gives
 * its session's ID. */
static bool read_session(const char *directory, const char *file, char session_id[ID_SIZE])
{
    char name[NQN_SIZE + 1];

    return sysfs_read(directory, file, name, sizeof(name)) == 0 &&
           subsystem_read_session(name, session_id);
}

/* Under native multipath, each controller also has a hidden disk such as nvme0c1n1, which this
 * skips. */
static bool read_namespace(const struct block_device *disk, struct device *device,
                           char uuid[UUID_TEXT_SIZE + 1])
{
    const char *name = basename(disk->node);

    *device = (struct device){.disk = *disk};
    return strncmp(name, "nvme", strlen("nvme")) == 0 && !strchr(name, 'c') &&
           read_session(disk->sysfs, "device/subsysnqn", device->session) &&
           sysfs_read(disk->sysfs, "uuid", uuid, UUID_TEXT_SIZE + 1) == 0;
}

bool nvme_inspect(const struct block_device *disk, const char *attachment_id, struct device *device)
{
    char uuid[UUID_TEXT_SIZE + 1];

    return read_namespace(disk, device, uuid) && namespace_is_of_attachment(uuid, attachment_id);
}

static bool find(const char *attachment_id, bool is_its_own, struct session_filter filter,
                 struct device *device)
{
    AUTO(globfree) glob_t found = {0};

    glob(BLOCK_DEVICE_DIRECTORY "/nvme*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char uuid[UUID_TEXT_SIZE + 1];
        struct block_device disk;
        block_device_init(&disk, basename(found.gl_pathv[i]));
        if (read_namespace(&disk, device, uuid) && device_passes(device, filter) &&
            namespace_is_of_attachment(uuid, attachment_id) == is_its_own)
            return true;
    }
    return false;
}

bool nvme_find(const char *attachment_id, struct session_filter filter, struct device *device)
{
    return find(attachment_id, true, filter, device);
}

/* In sysfs, a disk's `device` is its subsystem, which has the controllers below it. Without native
 * multipath, `device` is the controller itself. */
void nvme_list_controllers(const struct device *device, glob_t *found)
{
    char pattern[PATH_MAX];

    snprintf(pattern, sizeof(pattern), "%s/device{,/nvme[0-9]*}", device->disk.sysfs);
    glob(pattern, GLOB_BRACE, NULL, found);
}

/* Returns 1 or 0, or a negative errno if the directory is not a controller's. */
static int read_is_live(const char *directory)
{
    char state[32];
    int r = *directory ? sysfs_read(directory, "state", state, sizeof(state)) : -ENOENT;

    return r < 0 ? r : strcmp(state, "live") == 0;
}

static struct nvme_paths count_controllers(const glob_t *found)
{
    struct nvme_paths paths = {0};

    for (size_t i = 0; i < found->gl_pathc; i++) {
        int is_live = read_is_live(found->gl_pathv[i]);
        paths.count += is_live >= 0;
        paths.live_count += is_live > 0;
    }
    return paths;
}

struct nvme_paths nvme_count_paths(const struct device *device)
{
    AUTO(globfree) glob_t found = {0};

    nvme_list_controllers(device, &found);
    return count_controllers(&found);
}

bool nvme_forbid_merges(const struct device *device)
{
    const char *sysfs = device->disk.sysfs, *number = strrchr(sysfs, 'n');
    AUTO(globfree) glob_t found = {0};
    char pattern[PATH_MAX];
    unsigned own_count = 0;

    snprintf(pattern, sizeof(pattern), "%.*sc*n*", (int)(number - sysfs), sysfs);
    glob(nvme_has_native_multipath() ? pattern : sysfs, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        block_device_forbid_merges(found.gl_pathv[i]);
        own_count += strcmp(strrchr(found.gl_pathv[i], 'n'), number) == 0;
    }
    return own_count >= nvme_count_paths(device).live_count;
}

/* Lists the directories of all NVMe controllers, and empties the entries of those that are not the
 * session's. */
static void find_controllers(const char *session_id, glob_t *found)
{
    glob("/sys/class/nvme/nvme*", 0, NULL, found);
    for (size_t i = 0; i < found->gl_pathc; i++) {
        char id[ID_SIZE];
        if (!read_session(found->gl_pathv[i], "subsysnqn", id) || strcmp(id, session_id) != 0)
            *found->gl_pathv[i] = '\0';
    }
}

struct nvme_paths nvme_count_session_paths(const char *session_id)
{
    AUTO(globfree) glob_t found = {0};

    find_controllers(session_id, &found);
    return count_controllers(&found);
}

static void add_option(char options[OPTIONS_SIZE], const char *name, const char *value)
{
    size_t used = strlen(options);

    if (value && *value)
        snprintf(options + used, OPTIONS_SIZE - used, ",%s=%s", name, value);
}

static bool uses_tls(const struct nvme_connection *connection)
{
    return connection->requires_tls || connection->tls_state == NVME_TLS_READY;
}

static bool is_unreachable(int result)
{
    return result == -ECONNRESET || result == -ETIMEDOUT || result == -ENODEV ||
           result == -ECONNREFUSED || result == -EHOSTUNREACH || result == -ENETUNREACH;
}

static int refuse_without_tls(const struct nvme_connection *connection, enum nvme_tls_state state,
                              struct error *error)
{
    return error_set(error, -ENOTSUP,
                     "the storage node at %s requires TLS, but %s; " NVME_TLS_REMEDY,
                     connection->address, nvme_tls_state_text(state));
}

static int explain_connect(int result, const struct nvme_connection *connection,
                           struct error *error)
{
    const char *address = connection->address;

    if (result == -EPROTONOSUPPORT)
        return error_set(
            error, -ENOTSUP,
            "this kernel cannot authenticate over NVMe, and needs " NVME_ADDRESS_REMEDY);
    if (result == -EKEYREJECTED)
        return error_set(error, result, "the storage node at %s has refused the secret", address);
    if (result == -ESRCH && connection->requires_tls)
        return refuse_without_tls(connection, NVME_TLS_WITHOUT_DAEMON, error);
    if (is_unreachable(result))
        return error_set(
            error, -EHOSTUNREACH, "cannot reach the storage node at %s, port %d, over %s: %s",
            address, connection->port, connection->protocol->transport_title, strerror(-result));
    return error_set(error, -EIO,
                     "cannot connect to the storage node at %s: %s; see dmesg,%s and the node's "
                     "log for a quota%s",
                     address, strerror(-result), uses_tls(connection) ? " tlshd's log," : "",
                     connection->host_secret && !nvme_can_authenticate()
                         ? ". A kernel that cannot authenticate, such as Debian's 6.1, "
                           "needs " NVME_ADDRESS_REMEDY
                         : "");
}

static void format_options(char options[OPTIONS_SIZE], const struct nvme_connection *connection)
{
    char own_id[UUID_TEXT_SIZE + 1] = "", tos[8] = "";
    bool is_over_tcp = connection->protocol->is_over_tcp;

    /* Linux refuses a second host ID for the same host NQN. With the machine's own NQN nvme-cli
     * uses the ID in this file, so we do too. */
    sysfs_read("/etc/nvme", "hostid", own_id, sizeof(own_id));
    /* Without flow control, a read over TCP takes one PDU less. */
    snprintf(options, OPTIONS_SIZE,
             "transport=%s,traddr=%s,trsvcid=%d,reconnect_delay=%d,fast_io_fail_tmo=%d%s%s",
             connection->protocol->transport, connection->address, connection->port,
             RECONNECT_SECONDS, connection->fails_fast ? FAIL_FAST_SECONDS : -1,
             is_over_tcp ? ",disable_sqflow" : "", uses_tls(connection) ? ",tls" : "");
    /* The class selects RDMA's lossless priority, where TCP does not belong. */
    if (connection->traffic_class.is_set && !is_over_tcp)
        snprintf(tos, sizeof(tos), "%u", connection->traffic_class.tos);
    add_option(options, "tos", tos);
    add_option(options, "nqn", connection->subsystem_nqn);
    add_option(options, "hostnqn", connection->host_nqn);
    add_option(options, "hostid", connection->host_id ?: own_id);
    add_option(options, "dhchap_secret", connection->host_secret);
    add_option(options, "dhchap_ctrl_secret", connection->controller_secret);
}

static bool could_crash(const struct nvme_connection *connection)
{
    union endpoint node;

    return connection->protocol->is_over_tcp && nvme_local_tcp_can_crash() &&
           endpoint_parse(connection->address, connection->port, &node) == 0 &&
           interface_is_up_at(&node) != 0;
}

/* A missing tlshd is left for the kernel to report: a controller that exists needs none now. */
int nvme_connect(const struct nvme_connection *connection, struct error *error)
{
    char options[OPTIONS_SIZE];

    if (could_crash(connection))
        return error_set(error, -ENOTSUP,
                         "nvme-tcp to a storage node on this same machine can crash Linux 5.19 to "
                         "6.4; use another protocol, such as nbd, run a later kernel, or boot with "
                         "hardened_usercopy=off");
    if (connection->requires_tls && connection->tls_state == NVME_TLS_NOT_IN_KERNEL)
        return refuse_without_tls(connection, connection->tls_state, error);
    if (connection->host_secret && !nvme_takes_secrets())
        return explain_connect(-EPROTONOSUPPORT, connection, error);
    format_options(options, connection);
    int r = sysfs_write("/dev", basename(NVME_FABRICS), options);
    explicit_bzero(options, sizeof(options));
    return r == 0 || r == -EALREADY ? 0 : explain_connect(r, connection, error);
}

static int replace_secret(const char *controller, const char *name, const char *secret)
{
    char present[SECRET_SIZE], path[PATH_MAX];

    /* Some kernels let every user read the secret. */
    if (path_join(path, controller, name) == 0)
        chmod(path, 0600);
    /* A controller that was connected without this secret cannot be given one later. */
    if (!secret || sysfs_read(controller, name, present, sizeof(present)) < 0 ||
        strcmp(present, "none") == 0 || strcmp(present, secret) == 0)
        return 0;
    return sysfs_write(controller, name, secret);
}

int nvme_update(const char *session_id, const struct nvme_connection *connection,
                struct error *error)
{
    AUTO(globfree) glob_t found = {0};
    int r = 0;

    find_controllers(session_id, &found);
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++) {
        const char *controller = found.gl_pathv[i];
        if (!*controller)
            continue;
        if (!connection->fails_fast)
            sysfs_write(controller, "fast_io_fail_tmo", "-1");
        r = replace_secret(controller, "dhchap_secret", connection->host_secret)
                ?: replace_secret(controller, "dhchap_ctrl_secret", connection->controller_secret);
    }
    return r < 0
               ? error_set(error, -EIO, "cannot give a controller its new secret: %s", strerror(-r))
               : 0;
}

/* Linux gives up a controller whose key is destroyed in the middle of a handshake. */
static void await_handshakes(const char *session_id)
{
    struct retry retry = retry_for(HANDSHAKE_SECONDS, POLL_MS);
    struct nvme_paths paths;

    do
        paths = nvme_count_session_paths(session_id);
    while (paths.live_count < paths.count && retry_wait(&retry));
}

/* Each reset ends before the next begins, so that the other paths carry the IO meanwhile. A path
 * that is down may be so because handshakes fail, so the last one that is up is then left alone.
 * Returns whether all controllers have the key. */
static bool reconnect_with_key(const char *session_id, key_serial_t key, bool can_shake_hands)
{
    AUTO(globfree) glob_t found = {0};
    char used[16];

    find_controllers(session_id, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *controller = found.gl_pathv[i];
        if (read_is_live(controller) <= 0 ||
            sysfs_read(controller, "tls_key", used, sizeof(used)) < 0 || !*used ||
            strtol(used, NULL, 16) == key)
            continue;
        struct nvme_paths paths = count_controllers(&found);
        if (!can_shake_hands || (paths.live_count == 1 && paths.count > 1) ||
            sysfs_write(controller, "reset_controller", "1") < 0)
            return false;
    }
    return true;
}

bool nvme_has_fixed_key(const char *session_id)
{
    AUTO(globfree) glob_t found = {0};
    bool has_one = false;
    char serial[16];

    find_controllers(session_id, &found);
    for (size_t i = 0; !has_one && i < found.gl_pathc; i++)
        has_one = *found.gl_pathv[i] &&
                  sysfs_read(found.gl_pathv[i], "tls_configured_key", serial, sizeof(serial)) == 0;
    return has_one;
}

int nvme_update_key(const char *session_id, const struct nvme_connection *connection,
                    struct error *error)
{
    AUTO(nvme_key_change_done) struct nvme_key_change change = {0};
    int r =
        nvme_key_install(session_id, connection->tls_identity, connection->tls_psk, &change, error);

    if (change.replaced)
        await_handshakes(session_id);
    return r
               ?: !reconnect_with_key(session_id, change.current,
                                      connection->tls_state == NVME_TLS_READY);
}

int nvme_remove_unused_key(const char *session_id, struct error *error)
{
    return nvme_count_session_paths(session_id).count ? 0 : nvme_keys_remove(session_id, error);
}

/* Writes "1" to the attribute of each of the session's controllers. A controller that has gone
 * meanwhile is no failure. */
static int write_to_controllers(const char *session_id, const char *attribute)
{
    AUTO(globfree) glob_t found = {0};
    int worst = 0;

    find_controllers(session_id, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int r = *found.gl_pathv[i] ? sysfs_write(found.gl_pathv[i], attribute, "1") : 0;
        worst = r == -ENODEV ? worst : MIN(worst, r);
    }
    return worst;
}

void nvme_rescan(const char *session_id)
{
    write_to_controllers(session_id, "rescan_controller");
}

int nvme_disconnect(const char *session_id, struct error *error)
{
    int r = write_to_controllers(session_id, "delete_controller");

    return r < 0 ? error_set(error, -EIO, "cannot remove an NVMe controller: %s", strerror(-r))
                 : nvme_keys_remove(session_id, error);
}

int nvme_disconnect_if_last(const char *session_id, const char *attachment_id, struct error *error)
{
    struct device other;

    return find(attachment_id, false, (struct session_filter){.in_session = session_id}, &other)
               ? 0
               : nvme_disconnect(session_id, error);
}
