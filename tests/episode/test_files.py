import errno
import json
from hashlib import sha256

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

from refppo.episode import Episode, load_episodes, save_episodes
from refppo.errors import InputError
from tests.episode.helpers import contents, counted, refused


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episodes.safetensors"


def write(path, text=b'["list"]', **changes):
    """A file made from the format's description, without `save_episodes`."""
    header = {"format": "refppo-episodes", "version": "1", "sha256": sha256(text + b"x").hexdigest()}
    tensors = {"states": np.frombuffer(text, np.uint8), "arrays": np.frombuffer(b"x", np.uint8)}
    safetensors.numpy.save_file(tensors, path, header | changes)


def test_episodes_come_back_in_order_with_their_storage(path):
    episodes = [counted(terminated=True, agent_id=3), counted(2, 0, True, id_="two"), Episode()]
    episodes[0].custom_data["best"] = (1, np.float32(2))
    save_episodes(str(path), iter(episodes))
    loaded = load_episodes(str(path))
    assert [(contents(each), each.is_numpy) for each in loaded] == [
        (contents(each), each.is_numpy) for each in episodes
    ]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "Taxi-v4"])
def test_what_gymnasium_returns_can_be_stored(path, numpy, name):
    env = gymnasium.make(name if name in gymnasium.registry else "Taxi-v3")
    env.action_space.seed(0)
    episode = Episode(observation_space=env.observation_space, action_space=env.action_space)
    episode.add_env_reset(*env.reset(seed=0))
    action = env.action_space.sample()
    observation, reward, terminated, truncated, info = env.step(action)
    episode.add_env_step(observation, action, reward, info, terminated=terminated, truncated=truncated)
    save_episodes(path, [episode.to_numpy() if numpy else episode])
    assert repr(load_episodes(path)[0].get_state()) == repr(episode.get_state())


def test_one_episode_or_none_can_be_saved_over_an_older_file(path):
    save_episodes(path, counted())
    assert [contents(each) for each in load_episodes(path)] == [contents(counted())]
    save_episodes(path, [])
    assert load_episodes(path) == []


def test_the_file_is_safetensors_with_json_inside(path):
    save_episodes(path, [])
    assert json.loads(safetensors.numpy.load_file(path)["states"].tobytes()) == ["list"]
    write(path)
    assert load_episodes(path) == []


def test_a_refused_save_leaves_the_older_file(path):
    path.write_text("older")
    odd, broken = counted(), counted()
    odd.get_infos(0)["handle"], broken.t = object(), 9
    with refused("cannot store episodes[1]['infos']['data'][2]['handle']: the type object is not supported"):
        save_episodes(path, [counted(), odd])
    with refused("4 steps cannot run from t=0 to t=9"):
        save_episodes(path, [broken])
    with refused("expected episodes to save, got dict", kind=InputError):
        save_episodes(path, [{}])
    assert path.read_text() == "older"


def test_a_full_disk_leaves_the_older_file_and_no_draft(path, monkeypatch):
    def no_room(file):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("older")
    monkeypatch.setattr("os.fsync", no_room)
    with refused(f"cannot write {path}: No space left on device", kind=InputError):
        save_episodes(path, [counted()])
    assert [file.read_text() for file in path.parent.iterdir()] == ["older"]


def test_a_missing_folder_is_named(path):
    with refused(f"cannot write {path / 'x'}; make its folder first", kind=InputError):
        save_episodes(path / "x", [])


def test_only_a_plain_file_is_replaced(tmp_path):
    with refused(f"cannot write {tmp_path}: it exists and is not a plain file", kind=InputError):
        save_episodes(tmp_path, [])


def test_data_that_contains_itself_is_refused(path):
    episode = counted()
    episode.custom_data["itself"] = episode.custom_data
    with refused(f"cannot store {episode}: its data is too deep, or contains itself", kind=InputError):
        save_episodes(path, [episode])


def test_a_missing_file_or_a_folder_is_named(path):
    for place in (path, path.parent):
        with refused(f"cannot read {place}: there is no such file", kind=InputError):
            load_episodes(place)


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-1], lambda data: b"t,reward\n0,1.0\n"]
)
def test_a_file_that_is_cut_short_or_foreign_is_refused(path, spoil):
    save_episodes(path, [counted()])
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(safetensors.SafetensorError) as cause:
        safetensors.safe_open(path, "numpy")
    with refused(f"{path} is unreadable, cut short or not an episode file: {cause.value}", kind=InputError):
        load_episodes(path)


@pytest.mark.parametrize("part", [np.float64(303).tobytes(), b"terminated"], ids=["arrays", "states"])
def test_one_changed_byte_is_noticed(path, part):
    save_episodes(path, [counted(numpy=True)])
    path.write_bytes(path.read_bytes().replace(part, b"x" + part[1:]))
    with refused(f"{path} is damaged: its checksum does not match", kind=InputError):
        load_episodes(path)


def test_a_file_of_weights_is_not_taken_for_episodes(path):
    safetensors.numpy.save_file({"weight": np.ones(2)}, path)
    with refused(f"{path} is a safetensors file, but not one of episodes", kind=InputError):
        load_episodes(path)


def test_another_format_version_is_refused(path):
    write(path, version="2")
    with refused(f"{path} has format version 2, and this refppo reads 1", kind=InputError):
        load_episodes(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b'["list", ["dict"]]', "the state has no 'id_'"), (b'["pickle"]', "unknown kind of value 'pickle'")],
)
def test_a_whole_file_with_wrong_contents_is_refused(path, text, cause):
    write(path, text)
    with refused(f"{path} holds no valid episodes: {cause}", kind=InputError):
        load_episodes(path)
