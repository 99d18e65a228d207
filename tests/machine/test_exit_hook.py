"""The exit hook, for a supervisor that left no outcome."""

import os

import pytest

from tests.support.commands import run
from vacuum.machine.sandbox import Sandbox


@pytest.mark.parametrize(
    ("number", "message"),
    [("15", "100 Stopped at the host's request"), ("9", "700 Supervisor killed by signal 9")],
)
def test_a_request_to_stop_that_comes_early_is_no_error(tmp_path, number, message):
    run("vacuum-exit-hook", cwd=tmp_path, env=os.environ | {"_CONDOR_MAINJOB_EXIT_SIGNAL": number})
    assert str(Sandbox(tmp_path).outcome()) == message
