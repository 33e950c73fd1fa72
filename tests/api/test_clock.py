"""A wall clock that is wrong destroys nothing, and bills nothing."""

import time

import pytest

from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness.daemons import wait_until
from harness.faults import WallClock

GIB, HOUR, DAY, YEAR = 1 << 30, 3600, 86400, 365 * 86400
DELETED = f"{TENANT}/deleted-volumes"


@pytest.fixture
def clock(cloud):
    clock = WallClock(cloud.api)
    cloud.api.restart()
    return clock


def delete_and_keep(cloud, name, seconds):
    cloud.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": seconds})
    cloud.add_volume(name)
    cloud.admin.delete(f"{VOLUMES}/{name}")


def kept(cloud):
    return [volume["name"] for volume in cloud.admin.items(DELETED)]


def await_housekeeping(cloud):
    delete_and_keep(cloud, "brief", 1)
    wait_until(lambda: "brief" not in kept(cloud), "a purge that is due")


def billed_seconds(cloud):
    """For which a GiB would have been held."""
    return cloud.operator.get(f"{TENANT}/metering")["volume_byte_hours"] * HOUR / GIB


def skew(cloud):
    return Scrape(cloud.operator).value("berth_clock_skew_seconds")


def end_probation(cloud):
    cloud.api.stop()
    # Over the hour, since a stop notes the skew a moment after it has stored the run time.
    cloud.sql(f"UPDATE catalog SET skew_run_us = skew_run_us - {(HOUR + 60) * 10**6}")
    cloud.api.start()


@pytest.mark.invariant(10)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_a_year_ahead_for_a_while(cloud, clock, restarts):
    def shift(seconds):
        clock.shift(seconds)
        if restarts:
            cloud.api.restart()

    began = time.monotonic()
    cloud.add_volume("billed", GIB)
    delete_and_keep(cloud, "precious", 7 * DAY)
    monthly = cloud.client_for(TENANT, expires_in_seconds=30 * DAY)
    trail = cloud.operator.items("/v1/audit")

    shift(YEAR)
    await_housekeeping(cloud)
    cloud.client_for(TENANT)
    assert abs(skew(cloud) - YEAR) < 300
    during = billed_seconds(cloud)

    shift(0)
    assert kept(cloud) == ["precious"]
    assert all(event in cloud.operator.items("/v1/audit") for event in trail)
    monthly.get(TENANT)
    assert abs(skew(cloud)) < 300
    assert 0 < during < billed_seconds(cloud) < billed_seconds(cloud)
    assert billed_seconds(cloud) < 1.01 * (time.monotonic() - began)


def test_a_clock_that_was_behind_shortens_nothing(cloud, clock):
    clock.shift(-YEAR)
    delete_and_keep(cloud, "precious", 7 * DAY)
    trail = cloud.operator.items("/v1/audit")
    clock.shift(0)
    await_housekeeping(cloud)
    assert kept(cloud) == ["precious"]
    assert all(event in cloud.operator.items("/v1/audit") for event in trail)


def test_a_clock_that_was_ahead_lengthens_nothing(cloud, clock):
    clock.shift(YEAR)
    delete_and_keep(cloud, "brief", 60)
    hourly = cloud.client_for(TENANT, expires_in_seconds=HOUR)
    clock.shift(0)
    hourly.refused(400, "invalid_request", "POST", f"{TENANT}/tokens", {"expires_in_seconds": DAY})
    cloud.api.stop()
    clock.shift(2 * HOUR)
    cloud.sql(f"UPDATE catalog SET run_us = run_us + {2 * HOUR * 10**6}")
    cloud.api.start()
    assert "expired" in hourly.refused(401, "unauthenticated", "GET", TENANT)
    wait_until(lambda: not kept(cloud), "the purge")


@pytest.mark.parametrize("downtime, at_once, later", [
    (200, 200, 200), (3 * DAY, 0, 3 * DAY), (YEAR, 0, 0)])
def test_downtime_is_billed_for_what_was_held_during_it(cloud, clock, downtime, at_once, later):
    began = time.monotonic()
    cloud.add_volume("billed", GIB)
    cloud.api.stop()
    clock.shift(downtime)
    cloud.api.start()
    assert at_once < billed_seconds(cloud) < at_once + time.monotonic() - began

    cloud.add_volume("afterwards", GIB)
    end_probation(cloud)
    assert later < billed_seconds(cloud) < later + 2 * (time.monotonic() - began)
    assert abs(skew(cloud)) < 300


def test_putting_a_clock_right_is_no_downtime(cloud, clock):
    began = time.monotonic()
    cloud.add_volume("billed", GIB)
    for shift in (-10 * DAY, 0):
        cloud.api.stop()
        clock.shift(shift)
        cloud.api.start()
        end_probation(cloud)
    clock.shift(3 * DAY)
    end_probation(cloud)
    assert abs(skew(cloud)) < 300 and billed_seconds(cloud) < time.monotonic() - began


def test_a_jump_of_the_clock_soon_before_a_crash_is_no_downtime(cloud, clock):
    began = time.monotonic()
    cloud.add_volume("billed", GIB)
    clock.shift(3 * DAY)
    await_housekeeping(cloud)
    cloud.api.kill()
    cloud.api.start()
    end_probation(cloud)
    assert abs(skew(cloud)) < 300 and billed_seconds(cloud) < time.monotonic() - began


def test_downtime_is_billed_once_while_the_clock_is_doubted(cloud, clock):
    began = time.monotonic()
    cloud.add_volume("billed", GIB)
    clock.shift(3 * DAY)
    cloud.api.stop()
    clock.shift(3 * DAY + 200)
    cloud.api.start()
    cloud.api.restart()
    end_probation(cloud)
    assert 200 < billed_seconds(cloud) < 200 + time.monotonic() - began


def test_what_is_deleted_between_two_downtimes_is_not_billed_for_the_second(cloud, clock):
    cloud.operator.expect(200, "PATCH", TENANT, {"keep_deleted_seconds": 0})
    cloud.add_volume("brief", GIB)
    cloud.api.stop()
    clock.shift(HOUR)
    cloud.api.start()
    cloud.admin.delete(f"{VOLUMES}/brief")
    cloud.api.stop()
    clock.shift(3 * DAY)
    cloud.api.start()
    end_probation(cloud)
    assert abs(skew(cloud)) < 300 and billed_seconds(cloud) < 2 * HOUR
