"""Calls in other threads."""

import concurrent.futures


def at_once(function, arguments):
    with concurrent.futures.ThreadPoolExecutor(len(arguments)) as threads:
        return list(threads.map(function, arguments))


def in_background(function, *arguments):
    """Returns a future."""
    threads = concurrent.futures.ThreadPoolExecutor(1)
    future = threads.submit(function, *arguments)
    threads.shutdown(wait=False)
    return future
