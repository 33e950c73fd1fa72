#include "host/module.h"

#include <spawn.h>
#include <sys/wait.h>

#include "common/macros.h"

bool module_load(const char *name, const char *proof)
{
    const char *const programs[] = {"modprobe", "/sbin/modprobe"}; /* for a PATH without sbin */
    char *const arguments[] = {"modprobe", "--quiet", (char *)name, NULL};
    pid_t pid;

    for (size_t i = 0; i < ARRAY_COUNT(programs) && access(proof, F_OK) < 0; i++) {
        if (posix_spawnp(&pid, programs[i], NULL, NULL, arguments, environ) == 0)
            waitpid(pid, NULL, 0);
    }
    return access(proof, F_OK) == 0;
}
