#include "host/linux/modprobe.h"

#include <unistd.h>

#include "common/file.h"
#include "common/os/process.h"

bool modprobe(const char *name, const char *proof)
{
    if (access(proof, F_OK) < 0)
        process_run(LIST("modprobe", "--quiet", name), NULL, 0);
    return access(proof, F_OK) == 0;
}

enum module_state module_find(const char *name)
{
    char path[PATH_MAX], ignored[64];

    if (path_join(path, "/sys/module", name) == 0 && access(path, F_OK) == 0)
        return MODULE_LOADED;
    return process_run(LIST("modprobe", "--dry-run", name), ignored, sizeof(ignored)) == 0
               ? MODULE_INSTALLED
               : MODULE_MISSING;
}
