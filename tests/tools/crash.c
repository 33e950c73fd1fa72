/* For LD_PRELOAD: kills the process at the Nth step that another could notice, whichever thread
 * takes it. The file $CRASH_COUNTER holds N as a native int, and may be set at any time; 0 is
 * never. With $CRASH_OFFLINE, sending and receiving are no steps. */
#include <dlfcn.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/dm-ioctl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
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

static void network_step(void)
{
    if (!getenv("CRASH_OFFLINE"))
        step();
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

/* A disk pool makes each change durable on a ring of its own, which it then closes. */
void io_uring_queue_exit(struct io_uring *ring)
{
    step();
    REAL(io_uring_queue_exit)(ring);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    network_step();
    return REAL(sendmsg)(fd, message, flags);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    network_step();
    return REAL(send)(fd, buf, n, flags);
}

/* Afterwards: it has heard, and has yet to act. */
ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    ssize_t count = REAL(recv)(fd, buf, n, flags);

    if (count > 0)
        network_step();
    return count;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == DM_DEV_CREATE || request == DM_TABLE_LOAD || request == DM_DEV_SUSPEND ||
        request == DM_DEV_REMOVE)
        step();
    int r = REAL(ioctl)(fd, request, argument);
    if (request == DM_DEV_REMOVE)
        step();
    return r;
}

int mount(const char *special_file, const char *dir, const char *fstype, unsigned long rwflag,
          const void *data)
{
    step();
    return REAL(mount)(special_file, dir, fstype, rwflag, data);
}

int move_mount(int from_dfd, const char *from_pathname, int to_dfd, const char *to_pathname,
               unsigned flags)
{
    step();
    return REAL(move_mount)(from_dfd, from_pathname, to_dfd, to_pathname, flags);
}

/* Afterwards, since nothing else that is a step follows an unpublish. */
int umount2(const char *special_file, int flags)
{
    int r = REAL(umount2)(special_file, flags);

    step();
    return r;
}

/* The child lives on. */
pid_t waitpid(pid_t pid, int *stat_loc, int options)
{
    step();
    return REAL(waitpid)(pid, stat_loc, options);
}
