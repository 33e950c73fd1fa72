"""Like tests/pools, these need root and loop devices."""

from pools.conftest import cleanup, make_pool  # noqa: F401
