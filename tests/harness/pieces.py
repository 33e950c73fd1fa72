"""Many writes at once to neighbouring places, from one or two NBD clients."""

import random

import nbd

SIZE = 256 * 1024


def writers(volume, count):
    """Their handles, once the volume's start has been filled."""
    handles = [volume.export(mode="migration", name=f"writer{number}").connect()
               for number in range(count)]
    handles[0].pwrite(b"x" * SIZE, 0)
    return handles


def write_beside_a_rival(whole, partial, rounds=13):
    """One writer fills blocks of 4 KiB while the other writes only their first sectors. In every
    other round, the blocks are new."""
    for number in range(1, rounds):
        if number % 2:
            whole.trim(SIZE, 0)
        data = bytes([number]) * 4096
        for offset in range(0, SIZE, 4096):
            for handle, size in [(partial, 512), (whole, 4096)][::1 if offset % 8192 else -1]:
                handle.aio_pwrite(data[:size], offset)
        while busy := [handle for handle in (whole, partial) if handle.aio_in_flight()]:
            for handle in busy:
                handle.poll(0)
        assert set(whole.pread(SIZE, 0)) == {number}


def write_in_pieces(handles, steps, rounds=30):
    """In each round, each writer writes the same data, cut at multiples of the steps."""
    dice = random.Random(1)
    for _ in range(rounds):
        data, writes = memoryview(bytearray(dice.randbytes(SIZE))), []
        for handle in handles:
            cuts = sorted({0, SIZE, *(dice.randrange(0, SIZE, dice.choice(steps))
                                      for _ in range(SIZE // max(steps)))})
            writes += [(handle, handle.aio_pwrite(data[start:end], start,
                                                  flags=dice.choice([0, nbd.CMD_FLAG_FUA])))
                       for start, end in zip(cuts, cuts[1:])]
        while busy := [handle for handle in handles if handle.aio_in_flight()]:
            for handle in busy:
                handle.poll(0)
        assert all(handle.aio_command_completed(cookie) for handle, cookie in writes)
        handles[0].flush()
        assert handles[0].pread(SIZE, 0) == data
