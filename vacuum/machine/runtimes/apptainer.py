"""Vac's `singularity` model, on Apptainer."""

import csv
import io
import re
import subprocess
from pathlib import Path
from typing import override

from vacuum.errors import VacuumError
from vacuum.images import obtain, on_node
from vacuum.machine.blame import ExperimentError, blame
from vacuum.machine.runtimes.isolation import resolver_config, spawn_isolated
from vacuum.machine.runtimes.mounts import Bind, container_binds
from vacuum.machine.runtimes.process import ProcessRuntime
from vacuum.machine.runtimes.trial import trial_sandbox
from vacuum.outcome import Outcome
from vacuum.programs import find_program

# With --contain, whatever the node's apptainer.conf binds by default would still be visible.
_CONTAINED = "--userns --containall --no-eval --no-mount bind-paths,hostfs,cwd --cwd /tmp"


class ApptainerRuntime(ProcessRuntime):
    @classmethod
    @override
    def probe(cls) -> None:
        """Start a container whose image borrows the node's /usr."""
        with trial_sandbox() as sandbox:
            image = sandbox.root / "image"
            for name in ("dev", "etc", "proc", "sys", "tmp", "usr", "var/tmp"):
                (image / name).mkdir(parents=True)
            for name in ("bin", "lib", "lib64"):
                (image / name).symlink_to(f"usr/{name}")
            command = [*_exec(), "--mount", _mount(Bind(Path("/usr"), "/usr")), str(image), "/bin/true"]
            if spawn_isolated(command, sandbox, {}).wait():
                raise VacuumError(f"Apptainer cannot start a container: {sandbox.console.read_text()}")

    @override
    def prepare(self) -> None:
        _exec()
        self._image()
        (self.sandbox.root / "resolv.conf").write_text(resolver_config())
        (self.sandbox.root / "hosts").write_text(
            f"127.0.0.1 localhost {self.machine.hostname}\n::1 localhost\n"
        )

    @override
    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        machinetype = self.machine.machinetype
        command = [*_exec(), "--hostname", self.machine.hostname, "--workdir", str(self.sandbox.scratch)]
        command += [word for mount in self._mounts() for word in ("--mount", mount)]
        command += [self._image(), machinetype.container_command]
        passed_in = {f"APPTAINERENV_{name}": value for name, value in environment.items()}
        return spawn_isolated(command, self.sandbox, passed_in)

    @override
    def verdict(self) -> Outcome | None:
        """Apptainer's own failure would otherwise read as a guest that found no work."""
        fatal = re.search(r"(?m)^(?:\x1b\S*?m)?FATAL:\S*\s+(.*)", self.sandbox.console_start())
        if not (fatal and self._child and self._child.returncode == 255):
            return None
        is_the_image = self.machine.machinetype.container_command in fatal[1] or "squashfs" in fatal[1]
        return blame((ExperimentError if is_the_image else VacuumError)(f"Apptainer failed: {fatal[1]}"))

    def _image(self) -> str:
        machinetype = self.machine.machinetype
        if Path(name := on_node(machinetype.root_image or "")).is_dir():
            if machinetype.root_image_sha256 or machinetype.image_signing_dn:
                raise VacuumError(
                    f"the image {name} is a directory, so it has no digest or signature to check"
                )
            return name
        image = obtain(self.machine, self.sandbox)
        if image.kind not in ("sif", "squashfs", "ext"):
            raise ExperimentError("root_image is not a SIF, SquashFS or ext3 image")
        return image.path

    def _mounts(self) -> list[str]:
        binds = container_binds(self.machine.machinetype, self.sandbox)
        binds += [Bind(self.sandbox.root / name, f"/etc/{name}") for name in ("resolv.conf", "hosts")]
        return [_mount(each) for each in binds]


def _exec() -> list[str]:
    return [find_program("apptainer", "apptainer"), "--quiet", "exec", *_CONTAINED.split()]


def _mount(bind: Bind) -> str:
    """--mount takes one line of CSV, so that paths may hold commas and colons."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(
        [
            "type=bind",
            f"source={bind.source}",
            f"destination={bind.target}",
            *([] if bind.writable else ["ro"]),
        ]
    )
    return line.getvalue()
