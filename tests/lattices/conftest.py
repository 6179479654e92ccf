import pytest


@pytest.fixture
def rescore(rescore):
    """The suite's `rescore`, made to insist on success or, with `refused`, on a one-line refusal."""

    def run(*arguments, refused=False):
        outcome = rescore(*arguments)
        assert outcome.refused() if refused else outcome.status == 0, outcome.err
        return outcome

    return run
