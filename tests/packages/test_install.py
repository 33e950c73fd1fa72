"""Installing without systemd: by apt on a throwaway copy of this machine, and by CMake."""

import os
import pathlib
import subprocess

import pytest

from harness import kernel

ROOT = pathlib.Path(__file__).parents[2]
SERIES_OF_DEBIAN = {"12": ["1", "12"], "13": ["12"]}  # of Linux 6
COPY_OF_MACHINE = """
mount -t tmpfs none "$0" && cd "$0" && mkdir upper work root
mount -t overlay none -o lowerdir=/,upperdir=upper,workdir=work root
mount -t proc none root/proc && mount --rbind /dev root/dev && mount -t tmpfs none root/run
mount --mkdir --bind "$1" root/run/packages
for file in /etc/hosts /etc/resolv.conf; do mount -o ro --bind $file root$file || true; done
chroot root bash -euo pipefail -c "$2"
"""
KERNELS = """
install() { apt-get install -y -qq --no-install-recommends "$@" >&2; }
export DEBIAN_FRONTEND=noninteractive
install /run/packages/*.deb
berthctl --version
if [[ $(</etc/debian_version) == 12* ]]; then
    refusal=$(install linux-headers-6.12-amd64 2>&1) && exit 1
    grep 'apt install linux-source-6.12' <<<"$refusal"
    install linux-source-6.12
fi
dkms status
modinfo -F name /lib/modules/*/updates/dkms/rnbd-client.ko*
apt-get purge -y -qq berth-rnbd-dkms >&2
find /lib/modules -name 'rnbd*' -o -name 'rtrs*'
"""


@pytest.mark.dkms
def test_apt_installs_all_and_dkms_follows_a_new_kernel(packages, folder):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    output = subprocess.run(
        ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", COPY_OF_MACHINE,
         folder, packages["berth-cli"].parent, KERNELS],
        stdout=subprocess.PIPE, text=True, check=True, timeout=1800).stdout
    lines = output.splitlines()
    installed = [line.split(", ")[1] for line in lines if line.endswith(": installed")]
    series = SERIES_OF_DEBIAN[pathlib.Path("/etc/debian_version").read_text().split(".")[0]]
    assert sorted(release.split(".")[1] for release in installed) == series
    assert lines[-len(series):] == ["rnbd_client"] * len(series)


def test_the_packages_hold_no_kernel_code_and_have_their_manuals(packages):
    def files(name):
        lines = kernel.run("dpkg-deb", "-c", packages[name]).splitlines()
        return {line.split()[-1] for line in lines if line.startswith("-")}

    assert {pathlib.Path(name).name for name in files("berth-rnbd-dkms") if "/src/" in name} == {
        "Kbuild", "dkms.conf", "extract-source"}
    for name in ("berth-cli", "berth-server", "berth-host", "berth-csi"):
        programs = {pathlib.Path(path).name for path in files(name) if "/bin/" in path}
        assert programs and programs == {
            pathlib.Path(path).name.split(".")[0] for path in files(name) if "/man/" in path}
    assert {"rtrs.h", "echo.c", "berth-transport.pc", "libberth-transport.a"} <= {
        pathlib.Path(path).name for path in files("libberth-transport-dev")}


def snapshot(folder):
    """A repository of the source as it is now, committed or not."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost",
           f"--git-dir={folder}/berth.git"]
    kernel.run(*git, "init", "--bare")
    kernel.run(*git, f"--work-tree={ROOT}", "add", ".", cwd=ROOT)
    kernel.run(*git, f"--work-tree={ROOT}", "commit", "-m", "Snapshot")
    return f"file://{folder}/berth.git"


def test_cmake_installs_from_a_clone_and_the_example_runs(folder):
    source, build, prefix = folder / "source", folder / "build", folder / "prefix"
    kernel.run("git", "clone", snapshot(folder), source)
    kernel.run("cmake", "-S", source, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=None",
               f"-DCMAKE_INSTALL_PREFIX={prefix}")
    kernel.run("cmake", "--build", build)
    kernel.run("cmake", "--install", build)
    kernel.run("rm", "-rf", source, build)

    assert kernel.run(prefix / "bin/berthctl", "--version").startswith("berthctl ")
    assert f"ExecStart={prefix}/bin/berth-api " in (
        prefix / "lib/systemd/system/berth-api.service").read_text()
    symbols = kernel.run("nm", "-gj", "--defined-only", prefix / "lib/libberth-transport.a").split()
    assert symbols and all(symbol.startswith("rtrs") for symbol in symbols)
    kernel.run("sh", "-c", "cc -Wall -Wextra -Werror $0/share/berth/examples/echo.c -o $0/echo "
               "$(PKG_CONFIG_PATH=$0/lib/pkgconfig pkg-config --cflags --libs berth-transport)",
               prefix)
    assert kernel.run(ROOT / "tests/lab/run", "sh", "-c",
                      "$0 192.0.2.1:4000 2>/dev/null & until $0 192.0.2.1:4000 hello 2>/dev/null;"
                      "do :; done", prefix / "echo") == "hello\n"
