"""What the supervisor adds to an Apptainer job on a real pool: start-up time, memory and CPU."""

from pathlib import Path

from benchmarks._supervision import measure
from vacuum.demo.image import build_image

measure(machine_model="singularity", root_image=build_image(Path("/srv/busybox")))
