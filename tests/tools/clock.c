/* For LD_PRELOAD: puts the wall clock ahead by the seconds that the file $CLOCK_SHIFT holds as a
 * native 64-bit integer. That may be changed at any time. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift;

__attribute__((constructor)) static void map_shift(void)
{
    int fd = open(getenv("CLOCK_SHIFT") ?: "", O_RDONLY | O_CLOEXEC);

    shift = mmap(NULL, sizeof(*shift), PROT_READ, MAP_SHARED, fd, 0);
    if (shift == MAP_FAILED)
        abort();
    close(fd);
}

/* A sanitizer reads the clock before any constructor has run, so this can neither look up the real
 * function nor be instrumented. */
__attribute__((no_sanitize("address", "thread", "undefined"))) int
clock_gettime(clockid_t clock, struct timespec *now)
{
    int r = (int)syscall(SYS_clock_gettime, clock, now);

    if (r == 0 && clock == CLOCK_REALTIME && shift)
        now->tv_sec += *shift;
    return r;
}

time_t time(time_t *result)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (result)
        *result = now.tv_sec;
    return now.tv_sec;
}
