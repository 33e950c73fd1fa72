/* For LD_PRELOAD: kills the process at the Nth step that another could notice, whichever thread
 * takes it. The file $CRASH_COUNTER holds N as a native int, and may be set at any time; 0 is
 * never. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_int *steps_left;

__attribute__((constructor)) static void map_counter(void)
{
    int fd = open(getenv("CRASH_COUNTER") ?: "", O_RDWR | O_CLOEXEC);

    steps_left = mmap(NULL, sizeof(*steps_left), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (steps_left == MAP_FAILED)
        abort();
    close(fd);
}

static void step(void)
{
    if (*steps_left > 0 && atomic_fetch_sub(steps_left, 1) == 1)
        raise(SIGKILL);
}

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

int fsync(int fd)
{
    step();
    return REAL(fsync)(fd);
}

int fdatasync(int fildes)
{
    step();
    return REAL(fdatasync)(fildes);
}

int ftruncate(int fd, off_t length)
{
    step();
    return REAL(ftruncate)(fd, length);
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
    step();
    return REAL(renameat)(oldfd, old, newfd, new);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    step();
    return REAL(sendmsg)(fd, message, flags);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    step();
    return REAL(send)(fd, buf, n, flags);
}

/* Afterwards: it has heard, and has yet to act. */
ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    ssize_t count = REAL(recv)(fd, buf, n, flags);

    if (count > 0)
        step();
    return count;
}
