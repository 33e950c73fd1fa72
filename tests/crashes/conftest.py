"""Like tests/pools, these need root and loop devices. With BERTH_POOL, they use a disk pool of that
kind."""

from pools.conftest import cleanup, make_pool  # noqa: F401
