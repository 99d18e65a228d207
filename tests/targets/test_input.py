"""What admins type, and what comes back from other sites."""

import pytest

from vacuum.errors import VacuumError
from vacuum.targets import staging
from vacuum.targets.registry import target_from
from vacuum.targets.report import Report, read_report

pytestmark = pytest.mark.cluster

SLURM = {"name": "a", "batch": "slurm"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "a"}, "needs --batch, or --schedd and --pool"),
        (SLURM | {"name": "../a"}, "name must be up to 48 letters"),
        (SLURM | {"login": "host"}, "--login must be USER@HOST"),
        (SLURM | {"login": "-oProxyCommand=x@h"}, "--login must be"),
        (SLURM | {"login": "u@h\nLocalCommand x"}, "--login must be"),
        (SLURM | {"queue": 'a"; b'}, "--queue must be"),
        (SLURM | {"submit_options": "$(id)"}, "--submit-options must be"),
        (SLURM | {"directory": "/my files"}, "--directory must be a path of"),
        (SLURM | {"directory": "relative"}, "--directory must be an absolute path"),
        (SLURM | {"max_pending": 0}, "--max-pending must be a whole number, 1 or more"),
        (SLURM | {"core_hours": float("nan")}, "--core-hours must be a number above 0"),
        (SLURM | {"pool": "h"}, "--pool does not apply to a batch system"),
        ({"name": "local", "core_hours": 1}, "--core-hours does not apply to the local pool"),
    ],
)
def test_a_bad_option_is_named(fields, cause):
    with pytest.raises(VacuumError, match=cause):
        target_from(fields)


def test_a_report_is_found_among_a_sites_own_output(tmp_path):
    report = Report(200, "Done", 5)
    (output := tmp_path / "out").write_bytes(
        b"prolog\n" * 100_000 + b"no line end" + report.line() + b"epilog\xff"
    )
    assert read_report(output) == report


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        (None, "came back"),
        (b"", "came back"),
        (b"200 Done\nKilled\x1b\n", "came back: Killed"),
        (Report(200, "Done", 5).line()[:25], '{"code":'),
        (Report(2, "Done", 5).line()[:-3] + b"\xff", "\ufffd"),
    ],
)
def test_a_missing_outcome_is_a_failure(tmp_path, content, ending):
    if content is not None:
        (tmp_path / "out").write_bytes(content)
    report = read_report(tmp_path / "out")
    assert report.code == 500
    assert report.text.startswith("Remote queue: no outcome")
    assert report.text.endswith(ending)


def test_a_stray_file_among_the_outputs_is_left_alone(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("output.txt", "output.1.5.0", "output.1.6.0"):
        (tmp_path / "a" / name).touch()
    staging.sweep(tmp_path, {"a"}, {"6.0"})
    assert {path.name for path in tmp_path.glob("a/*")} == {"output.txt", "output.1.6.0"}
