import os

from tests.support.commands import run
from vacuum.images.cache import Cache


def test_an_image_that_the_quarantine_holds_frees_no_disk(tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=10m", "small", tmp_path)
    try:
        cache = Cache(tmp_path, 1)
        for age, name in enumerate(("held", "plain")):
            (cache.blobs / name).write_bytes(b"x" * 4 * 2**20)
            os.utime(cache.blobs / name, (age, age))
        (tmp_path / "base.img").hardlink_to(cache.blobs / "held")
        cache.make_room(5 * 2**20)
        assert [path.name for path in cache.blobs.iterdir()] == ["held"]
    finally:
        run("umount", tmp_path)
