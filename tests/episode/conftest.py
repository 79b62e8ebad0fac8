import pytest

pytest.register_assert_rewrite("tests.episode.helpers")


@pytest.fixture(params=[False, True], ids=["lists", "arrays"])
def numpy(request):
    """Runs a test on both kinds of storage."""
    return request.param
