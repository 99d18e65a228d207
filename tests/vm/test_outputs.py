import io
import os
import tarfile

import pytest

from vacuum.errors import VacuumError
from vacuum.research.outputs import unpack_outputs


def pack(path, files):
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_a_change_that_keeps_size_and_time_still_returns(tmp_path):
    sent = pack(tmp_path / "sent", {"a": b"old", "b": b"new", "same": b"x"})
    unpack_outputs(pack(tmp_path / "returned", {"a": b"new", "same": b"x"}), sent, tmp_path)
    assert {path.name: path.read_bytes() for path in (tmp_path / "files").iterdir()} == {"a": b"new"}


@pytest.mark.parametrize("size", [1024, 1200, 3000])
def test_the_files_before_a_cut_still_return(tmp_path, size):
    os.truncate(returned := pack(tmp_path / "returned", {"a": b"whole", "b": bytes(5000)}), size)
    with pytest.raises(VacuumError, match="cut short"):
        unpack_outputs(returned, pack(tmp_path / "sent", {"script": b""}), tmp_path)
    assert {path.name: path.read_bytes() for path in (tmp_path / "files").iterdir()} == {"a": b"whole"}
