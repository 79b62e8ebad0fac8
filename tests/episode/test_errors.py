from refppo.episode import EpisodeError
from refppo.errors import InputError


def test_misuse_is_caught_as_bad_input_and_as_rllibs_assertion():
    assert all(issubclass(EpisodeError, kind) for kind in (InputError, ValueError, AssertionError))
