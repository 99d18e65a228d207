import pytest

from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.settings import Settings


@pytest.mark.parametrize(
    ("answers", "tried"),
    [
        ([Cause.INTERRUPTED] * 100, 20),
        ([Cause.MISSING] * 100, 100),
        (([Cause.INTERRUPTED] * 19 + [None]) * 5, 100),
    ],
)
def test_only_a_server_that_fails_every_file_is_given_up(answers, tried):
    run, asked = Run(Settings("parrot", {"PARROT_RETRY_SECONDS": "0"})), set()
    for number, cause in enumerate(answers):

        def attempt(_, number=number, cause=cause):
            asked.add(number)
            if cause:
                raise TransferError(cause, "no")

        run.settle(number, lambda _, attempt=attempt: run.retry("server", attempt))
    assert len(asked) == tried
    assert [bool(result.error) for result in run.results.values()] == list(map(bool, answers))
