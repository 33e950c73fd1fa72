#include "cli/setup/files.h"

#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "cli/terminal.h"
#include "common/config_file.h"
#include "common/file.h"
#include "common/process.h"

#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ": .incbin \"" DEPLOY_PATH       \
            "/" file "\"\n.byte 0\n.popsection")

EMBED(template_agent, "config/agent.conf");
EMBED(template_api, "config/api.conf");
EMBED(template_berthctl, "config/berthctl.conf");
EMBED(template_blockd, "config/blockd.conf");
EMBED(template_lvm, "host/lvmlocal.conf");

enum {
    NAME_ROOM = 64
};

int setup_begin(struct setup *setup, struct invocation *call)
{
    const char *directory = option_value(call->line, OPTION_CONFIG_DIR);

    *setup = (struct setup){directory ?: CONFIG_DIRECTORY, !directory,
                            switch_is_on(call, OPTION_FORCE), .error = &call->error.message};
    if (setup->is_live && geteuid() != 0)
        return client_fail(&call->error, -EPERM, "only root can write to " CONFIG_DIRECTORY);
    umask(022);
    int r = strlen(setup->directory) > PATH_MAX - NAME_ROOM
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

static int explain(const struct setup *setup, int result, const char *action, const char *name)
{
    return result < 0 ? error_set(setup->error, -EIO, "cannot %s %s: %s", action,
                                  setup_path(setup, name).text, strerror(-result))
                      : 0;
}

int setup_read(const struct setup *setup, const char *name, char text[SETUP_TEXT_SIZE])
{
    return explain(setup, read_small_file(setup_path(setup, name).text, text, SETUP_TEXT_SIZE),
                   "read", name);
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
    int r = explain(setup, write_file(path.text, text, strlen(text), mode), "write", name);
    if (r == 0)
        terminal_note("wrote %s", path.text);
    setup->written += r == 0;
    return r;
}

/* Whether a config file gives it back as it is. */
static bool is_plain(const char *value)
{
    size_t length = strlen(value);

    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)value[i] < ' ' ||
            (strchr("#;", value[i]) && (!i || value[i - 1] == ' ')))
            return false;
    }
    return length && length < CONFIG_LINE_MAX_BYTES - NAME_ROOM && !strchr(" \"'", *value) &&
           value[length - 1] != ' ';
}

static const struct replacement *find_replacement(const char *line, const struct replacement *list)
{
    line += *line == '#';
    for (; list->key; list++) {
        size_t length = strlen(list->key);
        if (*list->values && strncmp(line, list->key, length) == 0 &&
            strncmp(line + length, " =", 2) == 0)
            return list;
    }
    return NULL;
}

static int write_values(FILE *stream, const struct replacement *replacement, struct error *error)
{
    for (const char *const *value = replacement->values; *value; value++) {
        if (!is_plain(*value))
            return error_set(error, -EINVAL, "a config file cannot hold '%s' as its %s", *value,
                             replacement->key);
        fprintf(stream, "%s = %s\n", replacement->key, *value);
    }
    return 0;
}

int setup_render(const struct setup *setup, char text[SETUP_TEXT_SIZE], const char *template,
                 const struct replacement *replacements)
{
    FILE *stream = fmemopen(text, SETUP_TEXT_SIZE, "w");
    int r = 0;

    if (!stream)
        return error_set(setup->error, -ENOMEM, "out of memory");
    for (const char *line = template; r == 0 && *line; line = strchr(line, '\n') + 1) {
        const struct replacement *replacement = find_replacement(line, replacements);
        if (replacement)
            r = write_values(stream, replacement, setup->error);
        else
            fprintf(stream, "%.*s\n", (int)strcspn(line, "\n"), line);
    }
    if (fclose(stream) != 0 && r == 0)
        return error_set(setup->error, -EINVAL, "the values are too long for a config file");
    return r;
}

int setup_check_free(const struct setup *setup, const char *name, const char *text)
{
    if (setup->may_replace || !setup_has(setup, name) || holds(setup, name, text))
        return 0;
    return error_set(setup->error, -EEXIST,
                     "%s has other settings; edit it, or replace it with --force",
                     setup_path(setup, name).text);
}

static int check_config(const struct setup *setup, const char *name, const char *text,
                        const char *daemon)
{
    char draft[NAME_ROOM], program[PATH_MAX], output[sizeof(setup->error->text)];

    snprintf(draft, sizeof(draft), "%s.new", name);
    const struct setup_path path = setup_path(setup, draft);
    int r = explain(setup, write_private_file(path.text, text, strlen(text)), "write", draft);
    if (r < 0)
        return r;
    r = process_run(
        LIST(process_find_sibling(program, daemon), "--check-config", "--config", path.text),
        output, sizeof(output));
    unlink(path.text);
    if (r < 0)
        return error_set(setup->error, -EIO, "cannot run %s: %s; is its package installed?", daemon,
                         strerror(-r));
    return r ? error_set(setup->error, -EINVAL, "%s", output) : 0;
}

int setup_write_config(struct setup *setup, const char *name, const char *text, const char *daemon)
{
    char old_name[NAME_ROOM], old[SETUP_TEXT_SIZE];
    int r = setup_check_free(setup, name, text) ?: check_config(setup, name, text, daemon);

    snprintf(old_name, sizeof(old_name), "%s.old", name);
    if (r == 0 && setup_has(setup, name) && !holds(setup, name, text))
        r = setup_read(setup, name, old) ?: setup_write(setup, old_name, old, 0600);
    return r ?: setup_write(setup, name, text, 0644);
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
