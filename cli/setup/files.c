#include "cli/setup/files.h"

#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "cli/output/terminal.h"
#include "common/config/ini.h"
#include "common/embed.h"
#include "common/file.h"
#include "common/os/process.h"

EMBED_TEXT(template_agent, "deploy/config/agent.conf");
EMBED_TEXT(template_api, "deploy/config/api.conf");
EMBED_TEXT(template_berthctl, "deploy/config/berthctl.conf");
EMBED_TEXT(template_blockd, "deploy/config/blockd.conf");
EMBED_TEXT(template_lvm, "deploy/host/lvmlocal.conf");

int setup_begin(struct setup *setup, struct invocation *call)
{
    const char *directory = option_value(call->line, OPTION_CONFIG_DIR);

    *setup = (struct setup){directory ?: CONFIG_DIRECTORY, !directory,
                            switch_is_on(call, OPTION_FORCE), .error = &call->error.message};
    if (setup->is_live && geteuid() != 0)
        return client_fail(&call->error, -EPERM, "only root can write to " CONFIG_DIRECTORY);
    umask(022);
    int r = strlen(setup->directory) > PATH_MAX - SETUP_NAME_SIZE
                ? -ENAMETOOLONG
                : make_directories(setup->directory, 0755);
    return r < 0 ? client_fail(&call->error, -EIO, "cannot make %s: %s", setup->directory,
                               strerror(-r))
                 : 0;
}

struct setup_path setup_path(const struct setup *setup, const char *name)
{
    struct setup_path path;

    path_join(path.text, setup->directory, name);
    return path;
}

bool setup_has(const struct setup *setup, const char *name)
{
    return access(setup_path(setup, name).text, F_OK) == 0 || errno != ENOENT;
}

int setup_explain(const struct setup *setup, int result, const char *action, const char *name)
{
    return result < 0 ? error_set(setup->error, -EIO, "cannot %s %s: %s", action,
                                  setup_path(setup, name).text, strerror(-result))
                      : 0;
}

int setup_read(const struct setup *setup, const char *name, char text[SETUP_TEXT_SIZE])
{
    return setup_explain(
        setup, read_small_file(setup_path(setup, name).text, text, SETUP_TEXT_SIZE), "read", name);
}

static bool holds(const struct setup *setup, const char *name, const char *text)
{
    char present[SETUP_TEXT_SIZE];

    return read_small_file(setup_path(setup, name).text, present, sizeof(present)) >= 0 &&
           strcmp(present, text) == 0;
}

int setup_write(struct setup *setup, const char *name, const char *text, mode_t mode)
{
    const struct setup_path path = setup_path(setup, name);

    if (holds(setup, name, text))
        return 0;
    int r = setup_explain(setup, write_file(path.text, text, strlen(text), mode), "write", name);
    if (r == 0)
        terminal_note("wrote %s", path.text);
    setup->written += r == 0;
    return r;
}

int setup_start(const struct setup *setup, const char *unit, bool restart)
{
    char output[sizeof(setup->error->text)];

    if (!setup->is_live || sd_booted() <= 0)
        return 0;
    if (process_run(LIST("systemctl", "enable", unit), output, sizeof(output)) != 0)
        return error_set(setup->error, -EIO, "cannot enable %s: %s", unit, output);
    if (process_run(LIST("systemctl", restart ? "restart" : "start", unit), output,
                    sizeof(output)) == 0)
        return 1;
    return error_set(setup->error, -EIO,
                     "%s has not started; `journalctl -u %s` says why, and `berthctl doctor` what "
                     "to do",
                     unit, unit);
}
