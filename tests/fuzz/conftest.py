import pytest


@pytest.fixture(params=[1, pytest.param(60, marks=pytest.mark.soak)], ids=["brief", "long"])
def seeds(request):
    """Turns the number of trials that a test makes in CI into its seeds, of which the soak has many more."""
    return lambda trials: range(trials * request.param)
