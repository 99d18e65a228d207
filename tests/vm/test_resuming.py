"""A saved guest whose image's server is down."""

import msgspec

from tests.support.web import WebServer
from vacuum.config.schema import Settings
from vacuum.research import job
from vacuum.research.request import REQUEST_FILE, Request


def test_the_image_is_asked_for_until_it_comes(tmp_path, guests, monkeypatch):
    with WebServer() as web:
        sizes = {"processors": 1, "memory_mb": 256, "disk_gb": 1, "wall_seconds": 60}
        request = Request(
            image=f"{web.url}/a",
            sha256=None,
            command=[],
            ssh_key="",
            resumable=True,
            settings=Settings(),
            **sizes,
        )
        (tmp_path / REQUEST_FILE).write_bytes(msgspec.json.encode(request))
        (saved := tmp_path / "results/saved").mkdir(parents=True)
        (saved / "progress.json").write_bytes(msgspec.json.encode(job.Progress("uuid", None)))
        pauses = []

        def sleep(seconds):
            pauses.append(seconds)
            if len(pauses) == 3:
                web.pages["/a"] = (200, {}, (guests / "small.qcow2").read_bytes())

        def stop_before_the_boot(*_):
            raise job.VacuumError("it has its image")

        monkeypatch.setattr(job.time, "sleep", sleep)
        monkeypatch.setattr(job, "ResearchRuntime", stop_before_the_boot)
        job.Job(tmp_path).run()
    assert pauses == [5, 15, 40]
    assert "it has its image" in (tmp_path / "results/result.json").read_text()
