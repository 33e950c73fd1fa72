#include "host/linux/modprobe.h"

#include <unistd.h>

#include "common/os/process.h"

bool modprobe(const char *name, const char *proof)
{
    if (access(proof, F_OK) < 0)
        process_run(LIST("modprobe", "--quiet", name), NULL, 0);
    return access(proof, F_OK) == 0;
}
