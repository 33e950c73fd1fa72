/* `berthctl init`: makes this machine a storage server. */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "auth/token.h"
#include "cli/disk/node_user.h"
#include "cli/doctor/checks.h"
#include "cli/output/terminal.h"
#include "cli/setup/ca.h"
#include "cli/setup/config_draft.h"
#include "cli/setup/device_access.h"
#include "cli/setup/disk.h"
#include "common/file.h"
#include "common/text.h"

#define DEFAULT_POOL_DIRECTORY "/srv/berth"

/* The pool's directory is handed over to the node's user. This check keeps a mistyped path from
 * giving away a directory such as /srv. */
static bool holds_other_files(const char *directory)
{
    DIR *stream = opendir(directory);
    bool has_marker = false, has_others = false;

    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        has_marker |= strcmp(entry->d_name, "berth-pool") == 0;
        has_others |=
            entry->d_name[strspn(entry->d_name, ".")] && strcmp(entry->d_name, "lost+found") != 0;
    }
    if (stream)
        closedir(stream);
    return has_others && !has_marker;
}

static int check_pool_directory(const struct setup *setup, const char *directory)
{
    struct error *error = setup->error;

    if (*directory != '/' || strchr(directory, ','))
        return error_set(error, -EINVAL, "--pool-dir takes a full path without a comma");
    if (setup->is_live && is_closed_to_node(directory))
        return error_set(error, -EINVAL, "%s is closed to " NODE_USER "; " CHOOSE_ANOTHER_POOL,
                         directory);
    if (holds_other_files(directory))
        return error_set(error, -EEXIST, "%s holds other files; give --pool-dir an empty directory",
                         directory);
    return 0;
}

static void warn_if_unmounted(const char *directory)
{
    struct stat root, pool;

    if (stat("/", &root) == 0 && stat(directory, &pool) == 0 && root.st_dev == pool.st_dev)
        terminal_note("%s is on the root filesystem; to give it its own, " MOVE_POOL, directory);
}

static int hand_over_directory(const char *directory, struct error *error)
{
    int r = make_directories(directory, 0755);

    if (r < 0)
        return error_set(error, -EIO, "cannot make %s: %s", directory, strerror(-r));
    r = give_to_node_user(directory, 0700, error);
    if (r == 0)
        warn_if_unmounted(directory);
    return r;
}

/* The pools that the options ask for. */
struct new_pools {
    const char *directory; /* or NULL */
    bool has_disk;
    struct new_disk disk;
};

static int examine_pools(struct new_pools *pools, const struct setup *setup,
                         const struct command_line *line)
{
    const char *disk = option_value(line, OPTION_DISK);
    bool needs_default = !disk && !setup_has(setup, "blockd.conf");

    *pools = (struct new_pools){option_value(line, OPTION_POOL_DIR)
                                    ?: (needs_default ? DEFAULT_POOL_DIRECTORY : NULL),
                                .has_disk = disk};
    int r = (pools->directory ? check_pool_directory(setup, pools->directory) : 0)
                ?: (disk ? new_disk_examine(&pools->disk, disk, setup) : 0);
    if (r == 0 && pools->directory && text_equals(pools->disk.pool.name, "default"))
        return error_set(setup->error, -EINVAL,
                         "--pool-dir is the pool default, so name the other: --disk NAME=DEVICE");
    return r;
}

static int draft_node_config(struct config_draft *draft, const struct setup *setup,
                             const struct command_line *line, const struct new_pools *pools)
{
    const char *const *rdma = line->values[OPTION_RDMA], *const *nbd = line->values[OPTION_NBD];
    const char *const *nvme = line->values[OPTION_NVME_RDMA], *const *tcp =
                                                                  line->values[OPTION_NVME_TCP];
    const struct pool_setting *disk = &pools->disk.pool;
    bool is_new = !setup_has(setup, "blockd.conf"), has_rdma = has_rdma_device();
    bool chooses_listener = is_new && !*rdma && !*nvme && !*tcp && !*nbd;
    char in_directory[SETUP_TEXT_SIZE], on_disk[SETUP_TEXT_SIZE], prefix[sizeof(disk->name) + 1];
    const struct replacement replacements[] = {
        {"pool", LIST(pools->directory ? in_directory : NULL), .prefix = "default="},
        /* In a new file, the disk takes the place of the template's pool, whatever its name. */
        {"pool", LIST(pools->has_disk && !pools->disk.is_configured ? on_disk : NULL),
         is_new ? NULL : prefix, .may_add = true},
        {"rdma", .values = chooses_listener && has_rdma ? LIST("0.0.0.0") : rdma},
        {"nvme_rdma", .values = nvme},
        {"nvme_tcp", .values = tcp},
        {"nbd", .values = chooses_listener && !has_rdma ? LIST("127.0.0.1") : nbd},
        {"traffic_class", line->values[OPTION_TRAFFIC_CLASS], .may_add = true},
        {"ack_timeout", line->values[OPTION_ACK_TIMEOUT], .may_add = true},
        {0},
    };

    if (chooses_listener && !has_rdma)
        terminal_note(
            "there is no RDMA device, so it serves NBD on this machine; see `berthctl doctor`, "
            "or serve other machines with --force --nvme-tcp ADDRESS");
    snprintf(in_directory, sizeof(in_directory), "default=%s", pools->directory ?: "");
    snprintf(prefix, sizeof(prefix), "%s=", disk->name);
    snprintf(on_disk, sizeof(on_disk), "%s" DISK_PREFIX "%s", prefix, disk->location);
    return config_draft_make(draft, setup, "blockd.conf", template_blockd, replacements);
}

static int configure_node(struct setup *setup, const struct command_line *line)
{
    struct new_pools pools;
    struct config_draft draft;
    int r = examine_pools(&pools, setup, line) ?: draft_node_config(&draft, setup, line, &pools);

    /* A mistake in another option must not cost what is on the disk. */
    if (r == 0 && pools.has_disk)
        r = config_draft_check(&draft, setup, "berth-blockd")
                ?: new_disk_prepare(&pools.disk, setup);
    if (r == 0 && pools.directory && setup->is_live)
        r = hand_over_directory(pools.directory, setup->error);
    if (r == 0)
        r = config_draft_write(&draft, setup, "berth-blockd");
    return r == 0 && setup->is_live ? device_access_update(setup) : r;
}

static int provide_token(struct setup *setup)
{
    char token[TOKEN_SIZE], line[TOKEN_SIZE + 1];

    if (setup_has(setup, "admin.token"))
        return 0;
    token_generate(token);
    snprintf(line, sizeof(line), "%s\n", token);
    return setup_write(setup, "admin.token", line, 0600);
}

static int configure_api(struct setup *setup, const struct command_line *line)
{
    struct config_draft api;
    int r =
        ca_provide_certificates(setup, line->values[OPTION_SERVER_NAME]) ?: provide_token(setup);

    if (r == 0 && !setup_has(setup, "berthctl.conf"))
        r = setup_write(setup, "berthctl.conf", template_berthctl, 0644);
    if (r == 0 && !setup_has(setup, "api.conf"))
        r = config_draft_make(&api, setup, "api.conf", template_api, &(struct replacement){0})
                ?: config_draft_write(&api, setup, "berth-api");
    return r;
}

static int init_node_only(struct setup *setup)
{
    int r = setup_start(setup, "berth-blockd.service", setup->written);

    if (r >= 0)
        terminal_note(r ? "the storage node is running. Next: `berthctl node join` here"
                        : "the files are in place; nothing has been started");
    return r;
}

static int init(struct invocation *call)
{
    struct setup setup;
    int r = setup_begin(&setup, call) ?: configure_node(&setup, call->line);
    unsigned for_node = setup.written;

    if (r == 0 && switch_is_on(call, OPTION_NODE_ONLY))
        return init_node_only(&setup);
    if (r == 0)
        r = configure_api(&setup, call->line);
    /* Start the API first, so that it has its new secrets even if the node does not start. */
    if (r == 0)
        r = setup_start(&setup, "berth-api.socket", false);
    if (r > 0)
        r = setup_start(&setup, "berth-api.service", setup.written > for_node);
    if (r > 0)
        r = setup_start(&setup, "berth-blockd.service", for_node);
    if (r > 0)
        terminal_note("Berth is serving, with its API on port 7420. Next: `berthctl tenant create "
                      "NAME` here, and `berthctl join` on each compute host");
    else if (r == 0)
        terminal_note("the files are in place; nothing has been started");
    return r;
}

static const struct command command = {
    .summary = "Makes this machine a storage server, and starts it under systemd.",
    .details =
        "It writes the config files, the operator's token, and a certificate with its keys.\n"
        "--disk formats a blank device as the pool default, or adds it as the pool NAME.\n"
        "Without a listener, it serves RNBD on every IPv4 address that has an RDMA device.\n"
        "Run again, it keeps what is there, and renews a certificate that ends within 90 days.\n"
        "With --force, the options that are given replace their keys in blockd.conf, and --disk\n"
        "erases a filesystem, partitions or other signatures. It erases no Berth pool, unless\n"
        "LVM, LUKS or RAID hides that pool.",
    .optional = WITH(DISK) | WITH(POOL_DIR) | WITH(RDMA) | WITH(NVME_RDMA) | WITH(NVME_TCP) |
                WITH(NBD) | WITH(TRAFFIC_CLASS) | WITH(ACK_TIMEOUT) | WITH(SERVER_NAME) |
                WITH(NODE_ONLY) | WITH(CONFIG_DIR) | WITH(FORCE),
    .offline = true,
    .run = init,
};

const struct command_group init_group = {"init", "set up a storage server", &command, 1};
