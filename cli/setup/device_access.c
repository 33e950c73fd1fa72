#include "cli/setup/device_access.h"

#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "cli/disk/node_user.h"
#include "cli/output/terminal.h"
#include "cli/setup/pool_setting.h"
#include "common/config/ini.h"
#include "common/file.h"
#include "common/id.h"
#include "common/os/process.h"
#include "common/text.h"

#define RULES_DIRECTORY "/etc/udev/rules.d"
#define RULES_NAME "99-berth-disks.rules"
#define DROP_IN_DIRECTORY "/etc/systemd/system/berth-blockd.service.d"
#define DROP_IN_NAME "disks.conf"
#define HEADING "# Written by `berthctl init` from the pools in blockd.conf. Do not edit it.\n"

enum {
    DEVICES_MAX = 16, /* as many as a node has pools */
    DEVICE_PATH_SIZE = 300,
};

struct devices {
    char paths[DEVICES_MAX][DEVICE_PATH_SIZE];
    size_t count;
};

bool device_path_is_plain(const char *path)
{
    return text_starts_with(path, "/dev/") && strlen(path) < DEVICE_PATH_SIZE &&
           !path[strspn(path, ALPHANUMERIC "/+-.:=@_")];
}

static int note_device(void *context, const struct config_entry *entry, struct error *error)
{
    struct devices *devices = context;
    struct pool_setting pool;

    if (!text_equals(entry->key, "pool") || !pool_setting_parse(entry->value, &pool) ||
        !pool_setting_is_device(&pool))
        return 0;
    if (!device_path_is_plain(pool.location))
        return error_set(error, -EINVAL, "name the device by a link in /dev/disk/by-id");
    if (devices->count == DEVICES_MAX)
        return error_set(error, -EINVAL, "there are too many pools");
    TEXT_SET(devices->paths[devices->count], pool.location);
    devices->count++;
    return 0;
}

static void print_rules(FILE *stream, const struct devices *devices)
{
    fputs(HEADING
          "# systemd looks up the devices of DeviceAllow= when a unit starts. Setting the policy\n"
          "# makes it look again, so that a running node can open a disk that appears later.\n",
          stream);
    for (size_t i = 0; i < devices->count; i++) {
        const char *name = devices->paths[i] + strlen("/dev/");
        fprintf(stream,
                "ACTION!=\"remove\", SUBSYSTEM==\"block\", %s==\"%s\", OWNER=\"" NODE_USER "\", "
                "OPTIONS:=\"nowatch\", \\\n  RUN+=\"/bin/systemctl set-property --runtime "
                "berth-blockd.service DevicePolicy=closed\"\n",
                strchr(name, '/') ? "SYMLINK" : "KERNEL", name);
    }
}

static void print_drop_in(FILE *stream, const struct devices *devices)
{
    fputs(HEADING "[Service]\n", stream);
    for (size_t i = 0; i < devices->count; i++)
        fprintf(stream, "DeviceAllow=%s rw\n", devices->paths[i]);
    fputs("# With a dependency on the devices, a dead disk would hold up each restart for 90 s.\n"
          "ExecStartPre=-udevadm wait --timeout=10",
          stream);
    for (size_t i = 0; i < devices->count; i++)
        fprintf(stream, " %s", devices->paths[i]);
    fputc('\n', stream);
}

/* Without any device, it removes the file. */
static int provide(struct setup *place, const char *name, const struct devices *devices,
                   void (*print)(FILE *, const struct devices *))
{
    char text[SETUP_TEXT_SIZE];

    if (!devices->count) {
        if (!setup_has(place, name))
            return 0;
        place->written++;
        return setup_explain(place, unlink(setup_path(place, name).text) < 0 ? -errno : 0, "remove",
                             name);
    }
    FILE *stream = fmemopen(text, sizeof(text), "w");
    if (!stream)
        return error_set(place->error, -ENOMEM, "out of memory");
    print(stream, devices);
    fclose(stream);
    return setup_explain(place, make_directories(place->directory, 0755), "write", name)
               ?: setup_write(place, name, text, 0644);
}

static int run(const char *const *arguments, struct error *error)
{
    char output[sizeof(error->text)] = "";
    int r = process_run(arguments, output, sizeof(output));

    return r ? error_set(error, -EIO, "`%s %s` has failed: %s", arguments[0], arguments[1],
                         r < 0 ? strerror(-r) : output)
             : 0;
}

static int apply_rules(const struct devices *devices, struct error *error)
{
    if (access("/run/udev/control", F_OK) < 0) {
        terminal_note("udev is not running, so make " NODE_USER " the owner of the pools' devices "
                      "after each boot");
        return 0;
    }
    int r = run(LIST("udevadm", "control", "--reload"), error);
    for (size_t i = 0; r == 0 && i < devices->count; i++) {
        if (access(devices->paths[i], F_OK) == 0)
            r = run(LIST("udevadm", "trigger", "--settle", devices->paths[i]), error);
    }
    return r;
}

int device_access_update(struct setup *setup)
{
    struct setup udev = {RULES_DIRECTORY, .error = setup->error};
    struct setup unit = {DROP_IN_DIRECTORY, .error = setup->error};
    struct devices devices = {0};
    int r =
        config_file_read(setup_path(setup, "blockd.conf").text, note_device, &devices, setup->error)
            ?: provide(&udev, RULES_NAME, &devices, print_rules)
            ?: provide(&unit, DROP_IN_NAME, &devices, print_drop_in);

    /* Also if nothing was written, since an earlier run may have ended right here. */
    if (r == 0 && (devices.count || unit.written) && sd_booted() > 0)
        r = run(LIST("systemctl", "daemon-reload"), setup->error);
    if (r == 0 && devices.count)
        r = apply_rules(&devices, setup->error);
    setup->written += unit.written;
    return r;
}
