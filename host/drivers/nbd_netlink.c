#include "host/drivers/nbd_netlink.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/nbd-netlink.h>
#include <linux/nbd.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdio.h>
#include <string.h>

#include "host/drivers/nbd_connect.h"
#include "host/linux/modprobe.h"
#include "host/linux/sysfs.h"

#define NBD_MODULE "/sys/module/nbd"
#define DEVICE_PREFIX BLOCK_DEVICE_DIRECTORY "/nbd"

/* One netlink command to the kernel's driver. The message has room for all that this file puts into
 * it, so adding an attribute cannot fail. */
struct command {
    struct nl_sock *socket;
    struct nl_msg *message;
};

static void command_done(struct command *command)
{
    nlmsg_free(command->message);
    nl_socket_free(command->socket);
}

static int command_begin(struct command *command, int kind, struct error *error)
{
    command->socket = nl_socket_alloc();
    command->message = nlmsg_alloc();
    int r = command->socket && command->message ? genl_connect(command->socket) : -NLE_NOMEM;

    if (r == 0)
        r = genl_ctrl_resolve(command->socket, NBD_GENL_FAMILY_NAME);
    if (r < 0)
        return error_set(error, -EIO, "cannot reach the kernel's nbd driver: %s", nl_geterror(r));
    genlmsg_put(command->message, NL_AUTO_PORT, NL_AUTO_SEQ, r, 0, 0, kind, NBD_GENL_VERSION);
    return 0;
}

static int command_run(struct command *command, struct error *error)
{
    int r = nl_send_auto(command->socket, command->message);

    if (r >= 0)
        r = nl_wait_for_ack(command->socket);
    return r < 0 ? error_set(error, -EIO, "the kernel's nbd driver says \"%s\"; see dmesg",
                             nl_geterror(r))
                 : 0;
}

static void put_index(struct nl_msg *message, const struct block_device *disk)
{
    nla_put_u32(message, NBD_ATTR_INDEX, strtoul(disk->sysfs + strlen(DEVICE_PREFIX), NULL, 10));
}

/* A device gets one connection and no timeout. Otherwise the kernel drops a connection whose
 * request is slow, and sends the request again. That would fail throttled IO, and could let an old
 * write land after a newer one. */
static void put_connection(struct nl_msg *message, struct nbd_handle *handle, const char *id)
{
    struct nlattr *sockets = nla_nest_start(message, NBD_ATTR_SOCKETS);
    struct nlattr *item = nla_nest_start(message, NBD_SOCK_ITEM);

    nla_put_u32(message, NBD_SOCK_FD, nbd_aio_get_fd(handle));
    nla_nest_end(message, item);
    nla_nest_end(message, sockets);
    nla_put_u64(message, NBD_ATTR_TIMEOUT, 0);
    nla_put_string(message, NBD_ATTR_BACKEND_IDENTIFIER, id);
}

static void put_export(struct nl_msg *message, struct nbd_handle *handle)
{
    uint64_t flags = NBD_FLAG_HAS_FLAGS;

    flags |= nbd_is_read_only(handle) > 0 ? NBD_FLAG_READ_ONLY : 0;
    flags |= nbd_can_flush(handle) > 0 ? NBD_FLAG_SEND_FLUSH : 0;
    flags |= nbd_can_fua(handle) > 0 ? NBD_FLAG_SEND_FUA : 0;
    flags |= nbd_can_trim(handle) > 0 ? NBD_FLAG_SEND_TRIM : 0;
    nla_put_u64(message, NBD_ATTR_SERVER_FLAGS, flags);
    nla_put_u64(message, NBD_ATTR_SIZE_BYTES, nbd_get_size(handle));
    nla_put_u64(message, NBD_ATTR_BLOCK_SIZE_BYTES,
                nbd_get_block_size(handle, LIBNBD_SIZE_MINIMUM));
}

int nbd_netlink_require(struct error *error)
{
    if (modprobe("nbd", NBD_MODULE))
        return 0;
    return error_set(
        error, -ENODEV,
        "the kernel's nbd driver is not loaded, and `modprobe nbd` failed; run it as root");
}

bool nbd_netlink_serves(const struct block_device *disk, const char *attachment_id)
{
    char backend[ID_SIZE + 2];

    return sysfs_read(disk->sysfs, "backend", backend, sizeof(backend)) == 0 &&
           strcmp(backend, attachment_id) == 0;
}

int nbd_netlink_find(const char *attachment_id, const struct block_device *dead,
                     struct block_device *disk, struct error *error)
{
    AUTO(globfree) glob_t devices = {0};
    int r = glob(DEVICE_PREFIX "*", GLOB_ERR, NULL, &devices);

    if (r != 0 && r != GLOB_NOMATCH)
        return error_set(error, -EIO,
                         "cannot tell from " BLOCK_DEVICE_DIRECTORY " what is mapped here");
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        block_device_init(disk, basename(devices.gl_pathv[i]));
        if (nbd_netlink_serves(disk, attachment_id) &&
            (!dead || strcmp(disk->node, dead->node) != 0))
            return 1;
    }
    return 0;
}

int nbd_netlink_map(const struct attachment *attachment, const struct block_device *dead,
                    struct block_device *disk, struct error *error)
{
    AUTO(nbd_attachment_close) struct nbd_handle *handle = NULL;
    AUTO(command_done) struct command command = {0};
    int found = nbd_netlink_find(attachment->id, dead, disk, error);
    int r = found < 0 ? found : nbd_attachment_connect(attachment, FOR_KERNEL_NBD, &handle, error);

    if (r == 0)
        r = command_begin(&command, found ? NBD_CMD_RECONFIGURE : NBD_CMD_CONNECT, error);
    if (r < 0)
        return r;
    put_connection(command.message, handle, attachment->id);
    if (found)
        put_index(command.message, disk);
    else
        put_export(command.message, handle);
    r = command_run(&command, error);
    if (r == 0)
        r = nbd_netlink_find(attachment->id, dead, disk, error);
    if (r == 0)
        return error_set(
            error, -EIO,
            "the kernel does not show whose device it has made; Linux 5.14 or later does");
    return MIN(r, 0);
}

int nbd_netlink_resize(const struct block_device *disk, const char *attachment_id, uint64_t bytes,
                       struct error *error)
{
    AUTO(command_done) struct command command = {0};
    int r = command_begin(&command, NBD_CMD_RECONFIGURE, error);

    if (r < 0)
        return r;
    put_index(command.message, disk);
    nla_put_string(command.message, NBD_ATTR_BACKEND_IDENTIFIER, attachment_id);
    nla_put_u64(command.message, NBD_ATTR_SIZE_BYTES, bytes);
    return command_run(&command, error);
}

int nbd_netlink_unmap(const struct block_device *disk, bool force, struct error *error)
{
    AUTO(command_done) struct command command = {0};
    /* The kernel would disconnect the device even while a program has it open. */
    int r = force ? 0 : block_device_require_closed(disk, error);

    if (r == 0)
        r = command_begin(&command, NBD_CMD_DISCONNECT, error);
    if (r < 0)
        return r;
    put_index(command.message, disk);
    return command_run(&command, error);
}

int nbd_netlink_disconnect(const struct block_device *disk, const char *attachment_id,
                           struct error *error)
{
    /* While we hold the device open, it cannot be reused for another attachment. */
    AUTO(close_fd) int fd = open(disk->node, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set(error, -EIO, "cannot open %s: %m", disk->node);
    return nbd_netlink_serves(disk, attachment_id) ? nbd_netlink_unmap(disk, true, error) : 0;
}

int nbd_netlink_watch(struct nl_sock **out)
{
    if (access(NBD_MODULE, F_OK) < 0)
        return -ENODEV;
    struct nl_sock *socket = nl_socket_alloc();
    int r = socket ? genl_connect(socket) : -NLE_NOMEM;

    if (r == 0)
        r = genl_ctrl_resolve_grp(socket, NBD_GENL_FAMILY_NAME, NBD_GENL_MCAST_GROUP_NAME);
    if (r < 0 || nl_socket_add_membership(socket, r) < 0 || nl_socket_set_nonblocking(socket) < 0) {
        nl_socket_free(socket);
        return -ENODEV;
    }
    *out = socket;
    return 0;
}

void nbd_netlink_unwatch(struct nl_sock **socket)
{
    nl_socket_free(*socket);
    *socket = NULL;
}

int nbd_netlink_next_loss(struct nl_sock *socket, struct block_device *disk)
{
    AUTO(free_text) char *message = NULL;
    struct sockaddr_nl sender;
    char name[16];
    int r = nl_recv(socket, &sender, (unsigned char **)&message, NULL);

    if (r <= 0)
        return r == 0 || r == -NLE_AGAIN ? 0 : -ENOBUFS;
    struct nlattr *index = nlmsg_find_attr((struct nlmsghdr *)message, GENL_HDRLEN, NBD_ATTR_INDEX);
    if (!index)
        return -EPROTO;
    snprintf(name, sizeof(name), "nbd%u", nla_get_u32(index));
    block_device_init(disk, name);
    return 1;
}
