"""For tests that hold more sockets than select() and the usual soft limit allow."""

import resource
import select


def allow_many_descriptors():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def is_readable(stream):
    watch = select.poll()
    watch.register(stream, select.POLLIN)
    return bool(watch.poll(0))
