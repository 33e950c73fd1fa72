"""The random model, over each transport and with each cache."""

import concurrent.futures

import pytest

from harness.model import SEED, SIZE, exercise


@pytest.mark.parametrize("transport, pool_settings", [
    ("tcp", ""), ("tls", ",cache=writeback"),
    pytest.param("unix", ",cache=writeback,io=buffered", marks=pytest.mark.own_pools)])
@pytest.mark.any_pool
def test_three_tenants_at_once_agree_with_their_models(start, transport, pool_settings):
    service = start(transport, ["--workers", "2"], pool_settings=pool_settings)
    exports = [service.volume(size=SIZE, tenant=f"tenant{i}").export() for i in range(3)]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        models = list(threads.map(exercise, exports, range(3 * SEED, 3 * SEED + 3)))
    service.restart()
    for export, model in zip(exports, models):
        assert export.connect().pread(SIZE, 0) == model
