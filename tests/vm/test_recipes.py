"""Recipes for `vacuum image build`. The image from a sound one is booted in test_cloud_init."""

from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import vacuum
from vacuum.research.recipe import read_recipe

EXAMPLE = Path(__file__).with_name("recipe.toml").read_bytes()


def test_the_pages_recipe_is_taken(tmp_path):
    (tmp_path / "analysis.toml").write_text(manual.block("research", "suite = "))
    (tmp_path / "src").mkdir()
    assert read_recipe(tmp_path / "analysis.toml").files == {"/opt/fitter": str(tmp_path / "src")}


def test_a_recipe_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "recipe.toml").write_bytes(EXAMPLE)
    (tmp_path / "windows.toml").write_bytes(b"\xef\xbb\xbf" + EXAMPLE.replace(b"\n", b"\r\n"))
    assert read_recipe(tmp_path / "windows.toml") == read_recipe(tmp_path / "recipe.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"package = ['gcc']", "unknown field `package`"),
        (b"packages = gcc", "line 1"),
        (b"packages = ['gcc, make']", "'gcc, make' is not the name of a Debian package"),
        (b"# Z\xfcrich", "is not UTF-8 text"),
        (b"files = {'opt/a' = 'a.toml'}", "must be an absolute path"),
        (b"files = {'/opt/a' = 'missing'}", "there is no file"),
        (EXAMPLE.partition(b"[files]")[0].replace(b'"bc"', b'"no-such-tool"'), "no-such-tool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recipe_gets_one_line_and_leaves_nothing(tmp_path, text, cause):
    (tmp_path / "a.toml").write_bytes(text)
    result = vacuum("image", "build", tmp_path / "a.toml", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.toml"]


def test_an_image_is_not_replaced_unasked(tmp_path):
    (tmp_path / "a.toml").touch()
    (tmp_path / "a.qcow2").write_text("last year's")
    assert "give --force" in vacuum("image", "build", tmp_path / "a.toml", check=False).stderr
    assert (tmp_path / "a.qcow2").read_text() == "last year's"
