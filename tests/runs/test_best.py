import json

import pytest

from refppo.runs.best import best_for, read_records, with_score, write_records
from tests.helpers import refuses
from tests.runs.helpers import settings


def after(*scores, records=(), **changes):
    for steps, mean_return in scores:
        records = with_score([*records], settings(**changes), steps, mean_return)
    return records


def test_the_best_is_the_first_to_reach_the_highest_return():
    assert [
        (record.steps, record.mean_return) for record in after((8, -3), (16, -1), (24, -1), (32, -2))
    ] == [(16, -1)]


@pytest.mark.parametrize("change", [{"eval_env": "B"}, {"eval_env_kwargs": {"a": 1}}, {"eval_max_steps": 9}])
def test_returns_under_other_conditions_have_a_best_of_their_own(change):
    records = after((16, 1), (24, 2), records=after((8, 100)), **change)
    assert [best_for(records, each).steps for each in (settings(), settings(**change))] == [8, 24]
    assert len(records) == 2


def test_the_file_is_plain_json_and_reads_back(tmp_path):
    assert read_records(tmp_path) == []
    write_records(tmp_path, records := after((8, 1.5), env="A"))
    conditions = {"env": "A", "env_kwargs": {}, "max_steps": None}
    assert json.loads((tmp_path / "best-checkpoints.json").read_text()) == {
        "format_version": 1,
        "best": [{"steps": 8, "mean_return": 1.5, "evaluated_on": conditions}],
    }
    assert read_records(tmp_path) == records


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format_version": 1, "best": [{}]}', "[" * 100_000], ids=range(5)
)
def test_a_damaged_file_is_refused(tmp_path, text):
    (tmp_path / "best-checkpoints.json").write_text(text)
    with refuses(
        f"{tmp_path}/best-checkpoints.json is damaged; "
        "restore it, or copy your best checkpoint elsewhere and delete it"
    ):
        read_records(tmp_path)


def test_a_file_of_a_later_version_is_refused_by_name(tmp_path):
    (tmp_path / "best-checkpoints.json").write_text('{"format_version": 2}')
    with refuses(
        f"{tmp_path}/best-checkpoints.json has format version 2, and this refppo reads 1; upgrade it"
    ):
        read_records(tmp_path)
