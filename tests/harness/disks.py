"""Full disks."""

import contextlib
import os


@contextlib.contextmanager
def filled(directory):
    """Yields a function that takes whatever has become free since, as a runaway log would."""
    filler = directory / "filler"
    with filler.open("wb") as file:
        def fill():
            size, step = os.fstat(file.fileno()).st_size, 1 << 30
            while step >= 1024:
                try:
                    os.posix_fallocate(file.fileno(), size, step)
                    size += step
                except OSError:
                    step //= 2
        try:
            fill()
            yield fill
        finally:
            filler.unlink()
