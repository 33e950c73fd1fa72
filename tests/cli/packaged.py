"""berthctl in a namespace where the packages' group exists, and /sys is FOLDER/sys."""

from cli.runner import Berthctl
from harness.daemons import program

ENTER = ('mount -n --bind "$0/group" /etc/group && mount -n --bind "$0/sys" /sys && '
         'mount -n -t tmpfs none /run && exec "$@"')


def as_packaged(folder):
    (folder / "sys").mkdir()
    (folder / "group").write_text("berth-blockd:x:0:\n")
    return Berthctl(f"unix:{folder}/none", ["unshare", "--map-root-user", "--mount", "sh", "-c",
                                            ENTER, folder, program("berthctl")])


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}
