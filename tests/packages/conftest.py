import os
import pathlib

import pytest

from harness import kernel


@pytest.fixture(scope="session")
def packages():
    """The files that deploy/package has built, by their packages' names."""
    folder = os.environ.get("BERTH_PACKAGES")
    assert folder, "set BERTH_PACKAGES to the packages' folder, or use tests/run"
    return {kernel.run("dpkg-deb", "--field", path, "Package").strip(): path
            for path in pathlib.Path(folder).resolve().glob("*.deb")}
