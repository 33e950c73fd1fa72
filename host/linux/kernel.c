#include "host/linux/kernel.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/utsname.h>

static struct utsname running_kernel;

static void read_running_kernel(void)
{
    uname(&running_kernel);
}

const char *running_kernel_release(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_running_kernel);
    return running_kernel.release;
}

unsigned long kernel_series_of(const char *release)
{
    char *rest;
    unsigned long major = strtoul(release, &rest, 10);

    return *rest == '.' ? KERNEL_SERIES(major, strtoul(rest + 1, NULL, 10)) : 0;
}
