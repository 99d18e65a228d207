"""The supervisor's figures again, for a container on a real dockerd. The prepare hook has created it."""

from pathlib import Path

from benchmarks._supervision import measure
from tests.docker import engines
from vacuum.demo.image import build_image

with engines.dockerd() as socket, engines.registry():
    measure(
        machine_model="docker", root_image=engines.publish(socket, build_image(Path("/srv/busybox")), "a")
    )
