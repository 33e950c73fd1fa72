#include "cli/disk/node_user.h"

#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>

#include "common/os/process.h"

int give_to_node_user(const char *path, mode_t mode, struct error *error)
{
    const struct passwd *user = getpwnam(NODE_USER);

    if (!user)
        return error_set(error, -EIO, "there is no user " NODE_USER "; run systemd-sysusers");
    if (chown(path, user->pw_uid, user->pw_gid) < 0 || chmod(path, mode) < 0)
        return error_set(error, -EIO, "cannot give %s to " NODE_USER ": %m", path);
    return 0;
}

bool node_user_can_open(const char *path)
{
    char output[256];

    return process_run(LIST("setpriv", "--reuid", NODE_USER, "--regid", NODE_USER, "--init-groups",
                            "test", "-r", path, "-a", "-w", path),
                       output, sizeof(output)) == 0;
}
