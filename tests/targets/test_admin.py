"""Changing the registry, with no site behind it."""

import pytest

from tests.support.commands import vacuum

pytestmark = pytest.mark.cluster


def test_a_target_that_is_in_use_is_not_removed(start_pool):
    pool = start_pool()
    vacuum("target", "group", "inner", "local")
    vacuum("target", "group", "outer", "inner")
    pool.configure(pool.machinetype("a", "true", htcondor_targets="Outer", target_share=0))
    assert "in the htcondor_targets of a" in vacuum("target", "remove", "outer", check=False).stderr
    assert "a member of outer" in vacuum("target", "remove", "inner", check=False).stderr
    pool.configure()
    for name in ("outer", "inner"):
        vacuum("target", "remove", name)
    assert "inner" not in vacuum("target", "list").stdout
