"""Images in a store of their own, and the command that runs one as a container would."""

import json
from dataclasses import dataclass
from pathlib import Path

from e2e.harness.processes import succeed

SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


@dataclass
class Image:
    root: Path
    config: dict

    def command(self, *, user=None, environment=(), mounts=(), scratch=2**24, entry_point=None):
        """With a read-only root, no capabilities, and the program as the first process."""
        uid, gid = (user or self.config["User"]).split(":")
        variables = dict(each.split("=", 1) for each in self.config["Env"]) | dict(environment)
        return [
            *("bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--clearenv"),
            *("--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"),
            *("--perms", "1777", "--size", str(scratch), "--tmpfs", "/tmp", "--tmpfs", "/run"),
            *(part for source, target in mounts for part in _mount(source, target)),
            *("--remount-ro", "/run"),
            *(part for pair in variables.items() for part in ("--setenv", *pair)),
            # In a user namespace the user would own root's files, which hides wrong permissions.
            *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"),
            *("--inh-caps=-all", "--bounding-set=-all", "--pdeathsig=KILL"),
            *(entry_point or self.config["Entrypoint"]),
        ]


def _mount(source, target):
    return "--perms", "0755", "--dir", str(Path(target).parent), "--ro-bind", source, target


class Images:
    def __init__(self, directory):
        self.directory = directory

    def buildah(self, *arguments):
        store = (f"--root={self.directory}/store", f"--runroot={self.directory}/run")
        return succeed("buildah", *store, "--storage-driver=vfs", *arguments).strip()

    def build(self, name, context, **arguments):
        given = (f"--build-arg={key}={value}" for key, value in arguments.items())
        self.buildah(
            "build", "--isolation=chroot", "--pull-never", f"--tag={name}", *given, context
        )
        root = self.buildah("mount", self.buildah("from", "--pull-never", name))
        described = json.loads(self.buildah("inspect", "--type=image", name))
        return Image(Path(root), described["OCIv1"]["config"])
