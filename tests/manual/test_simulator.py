"""The back-off page's runs of the simulator."""

from tests.support import manual


def test_each_example_compares_the_policies():
    printed = manual.shell(manual.block("backoff", "vacuum simulate"), cwd=manual.ROOT).stdout
    assert printed.count("router-2015") == 2


def test_the_pages_figure_is_drawn(tmp_path):
    (tmp_path / "examples").symlink_to(manual.ROOT / "examples")
    (tmp_path / "docs").mkdir()
    manual.run("backoff", "vacuum simulate --workload examples/workload.csv --days", cwd=tmp_path)
    drawn, shown = ((root / "docs/backoff.png").read_bytes() for root in (tmp_path, manual.ROOT))
    assert drawn[:24] == shown[:24]  # A PNG's signature, width and height.
