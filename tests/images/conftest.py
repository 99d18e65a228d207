import itertools

import pytest

from vacuum.config.schema import MachineType, Settings
from vacuum.images import obtain
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine, Slot


@pytest.fixture
def get(tmp_path):
    """Obtains an image for a new machine. All of a test's machines share one cache."""
    numbers = itertools.count()

    def get(root_image, cache_gb=None, **keys):
        (directory := tmp_path / f"job{next(numbers)}").mkdir()
        (sandbox := Sandbox(directory)).create()
        machinetype = MachineType(name="a", root_image=str(root_image), **keys)
        return obtain(
            Machine(machinetype, Settings(image_cache_gb=cache_gb), Slot("job", 1, 1), "id"), sandbox
        )

    return get
