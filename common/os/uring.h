/* Ending an io_uring, in a way that ThreadSanitizer can follow. */
#pragma once

#include <liburing.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* liburing makes its system calls without libc, so TSan would miss the unmapping, and would take
 * the next ring at the same address for this one. It forgets only whole pages. */
static inline void uring_exit(struct io_uring *uring)
{
#ifdef __SANITIZE_THREAD__
    munmap(uring->sq.sqes,
           roundup(uring->sq.ring_entries * sizeof(*uring->sq.sqes), getpagesize()));
    munmap(uring->sq.ring_ptr, uring->sq.ring_sz); /* the completions are in it too */
    close(uring->ring_fd);
#else
    io_uring_queue_exit(uring);
#endif
}
