#include "host/csi/node/mount_flags.h"

#include <libmount/libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#define FORBIDDEN_FLAGS                                                                            \
    (MS_BIND | MS_MOVE | MS_REMOUNT | MS_REC | MS_SHARED | MS_SLAVE | MS_PRIVATE | MS_UNBINDABLE)

/* mount(8) handles some flags itself, and does not pass them to the kernel. Of those, we accept the
 * ones below. The rest, such as "offset", would change what is mounted. */
#define FLAGS_FOR_FSTAB                                                                            \
    (MNT_MS_NOAUTO | MNT_MS_USER | MNT_MS_USERS | MNT_MS_OWNER | MNT_MS_GROUP | MNT_MS_NETDEV |    \
     MNT_MS_COMMENT | MNT_MS_XCOMMENT | MNT_MS_NOFAIL)

/* Both texts point into the list of flags, and are not NUL-terminated. */
struct flag {
    char *name, *value;
    size_t name_bytes, value_bytes;
};

/* Returns 0 and the next flag, 1 at the end of the list, or -EINVAL. */
static int next_flag(char **list, struct flag *flag)
{
    return mnt_optstr_next_option(list, &flag->name, &flag->name_bytes, &flag->value,
                                  &flag->value_bytes);
}

static int refuse_length(struct error *error)
{
    return error_set(error, -EINVAL, "mount_flags has over %d bytes", MOUNT_FLAGS_SIZE - 1);
}

static int take_flag(const struct flag *flag, struct mount_options *options, struct error *error)
{
    const char *end = flag->value ? flag->value + flag->value_bytes : flag->name + flag->name_bytes;
    size_t used = strlen(options->others), room = MOUNT_FLAGS_SIZE - used;
    AUTO(free_text) char *other = NULL;
    char text[MOUNT_FLAGS_SIZE];
    unsigned long userspace = 0;

    if (snprintf(text, sizeof(text), "%.*s", (int)(end - flag->name), flag->name) >=
        MOUNT_FLAGS_SIZE)
        return refuse_length(error);
    if (mnt_split_optstr(text, NULL, NULL, &other, 0, 0) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    mnt_optstr_get_flags(text, &options->flags, mnt_get_builtin_optmap(MNT_LINUX_MAP));
    mnt_optstr_get_flags(text, &userspace, mnt_get_builtin_optmap(MNT_USERSPACE_MAP));
    if (options->flags & FORBIDDEN_FLAGS || userspace & ~FLAGS_FOR_FSTAB)
        return error_set(error, -EINVAL, "the mount flag '%.*s' is no option of a filesystem",
                         (int)flag->name_bytes, flag->name);
    /* norecovery and noload are dropped, since they would hide the files that are only in the
     * journal. */
    if (!other || strcmp(other, "norecovery") == 0 || strcmp(other, "noload") == 0)
        return 0;
    return (size_t)snprintf(options->others + used, room, ",%s", other) < room
               ? 0
               : refuse_length(error);
}

int mounts_read_options(const struct capability *use, struct mount_options *options,
                        struct error *error)
{
    *options = (struct mount_options){0};
    for (size_t i = 0; use->mount && i < use->mount->n_mount_flags; i++) {
        char *list = use->mount->mount_flags[i];
        struct flag flag;
        int r;
        while ((r = next_flag(&list, &flag)) == 0) {
            r = take_flag(&flag, options, error);
            if (r < 0)
                return r;
        }
        /* libmount takes an unclosed quote for the end of the list. */
        if (r < 0 || list[strspn(list, ",")])
            return error_set(error, -EINVAL, "mount_flags[%zu] is malformed", i);
    }
    if (use->is_read_only)
        options->flags |= MS_RDONLY;
    return 0;
}

/* Unlike mount(2), a filesystem's context takes one flag at a time, and without quotes. */
static bool is_refused(int context, const struct flag *flag)
{
    size_t quote = flag->value_bytes >= 2 && *flag->value == '"';
    char name[MOUNT_FLAGS_SIZE], value[MOUNT_FLAGS_SIZE];

    snprintf(name, sizeof(name), "%.*s", (int)flag->name_bytes, flag->name);
    if (!flag->value)
        return fsconfig(context, FSCONFIG_SET_FLAG, name, NULL, 0) < 0 && errno == EINVAL;
    snprintf(value, sizeof(value), "%.*s", (int)(flag->value_bytes - 2 * quote),
             flag->value + quote);
    return fsconfig(context, FSCONFIG_SET_STRING, name, value, 0) < 0 && errno == EINVAL;
}

/* Not every refused flag can be found this way. Some are refused only in combination, or only by
 * the mount itself. Before Linux 5.17, ext4 refuses any flag only at the mount. */
int mounts_explain_refusal(const struct filesystem *filesystem, const struct mount_options *options,
                           struct error *error)
{
    AUTO(close_fd) int context = fsopen(filesystem->name, FSOPEN_CLOEXEC);
    char *list = (char *)options->others, names[256] = "";
    struct flag flag;

    while (next_flag(&list, &flag) == 0) {
        size_t used = strlen(names);
        if (is_refused(context, &flag))
            return error_set(error, -EBUSY, "%s refuses the mount flag '%.*s'%s", filesystem->name,
                             (int)flag.name_bytes, flag.name, flag.value ? " or its value" : "");
        snprintf(names + used, sizeof(names) - used, "%s'%.*s'", used ? ", " : "",
                 (int)flag.name_bytes, flag.name);
    }
    return error_set(error, -EBUSY, "the kernel refuses to mount its %s%s%s; see dmesg",
                     filesystem->name, *names ? " with the mount flags " : "", names);
}
