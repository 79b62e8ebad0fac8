import json

import pandas as pd
import pytest

from refppo.oracle.files import records
from tests.oracle.files.helpers import refusal


def read_json(content):
    return records.read_json(content if isinstance(content, str) else json.dumps(content))


def test_nested_objects_are_named_by_their_paths():
    assert read_json({"run": {"config": {"gamma": 0.5}}}) == {"run/config/gamma": 0.5}


def test_records_become_columns_with_gaps_where_a_key_is_missing():
    records = [{"r": 1, "info": 5}, {"r": 2, "last_value": 3}]
    assert read_json(records) == {"r": [1, 2], "info": None, "last_value": [None, 3]}


def test_a_list_that_is_not_all_records_stays_a_list():
    assert read_json({"r": [{"v": 1}, 2]}) == {"r": [{"v": 1}, 2]}


def test_a_column_from_pandas_is_put_in_the_order_of_its_numbers():
    assert read_json({"run": {"r": {"10": 3, "9": 2, "0": 1}}}) == {"run/r": [1, 2, 3]}


def test_an_object_with_a_word_among_its_keys_is_no_column():
    assert read_json({"0": 1, "r": 2}) == {"0": 1, "r": 2}


def test_answers_stay_records():
    assert read_json({"answers": [{"id": 0}]}) == {"answers": [{"id": 0}]}


def test_json_that_is_no_object_names_nothing():
    assert read_json(["answers"]) == {"": ["answers"]}


def test_a_key_given_twice_is_refused():
    assert refusal(read_json, '{"r": 1, "r": 2}') == "'r' is given twice"


def test_objects_may_nest_eight_deep():
    assert read_json('{"r":' * 8 + "1" + "}" * 8) == {"r/r/r/r/r/r/r/r": 1}
    assert refusal(read_json, '{"r":' * 9 + "1" + "}" * 9) == "its objects are nested more than 8 deep"


@pytest.mark.parametrize("contents", [{"$defs": {"r": 1}}, {"cases": [7, {"exposes": []}]}])
def test_vectors_and_their_schema_stay_as_they_are(contents):
    assert (read_json(contents), records.is_vectors(contents)) == (contents, True)


@pytest.mark.parametrize("cases", [7, ["exposes"], [{"id": 0}]])
def test_other_cases_are_no_vectors(cases):
    assert not records.is_vectors({"cases": cases})


def test_a_second_suite_in_a_file_of_answers_is_not_passed_over():
    message = "more JSON follows the first suite: give each suite a file of its own"
    assert refusal(read_json, '{"answers": []}\n{"answers": []}') == message


def test_the_dimensions_of_a_distribution_are_read():
    assert read_json([{"mean_0": 1}, {"mean_0": 2}]) == {"mean_0": [1, 2]}


@pytest.mark.parametrize(
    "options",
    [
        *({"orient": orient} for orient in ("columns", "index", "split", "records", "table")),
        {"orient": "records", "lines": True},
    ],
    ids=str,
)
def test_each_form_of_pandas_gives_the_same_columns(options):
    text = pd.DataFrame({"r": range(12), "v": 0.5}).to_json(**options)
    columns = {name.removeprefix("data/"): column for name, column in read_json(text).items()}
    assert (columns["r"], columns["v"]) == ([*range(12)], [0.5] * 12)


def test_a_split_table_needs_both_its_parts_and_a_cell_for_each_column():
    assert read_json({"data": {"r": [1]}}) == {"data/r": [1]}
    assert read_json({"columns": ["r"], "data": [[1]]}) == {"r": [1]}
    with pytest.raises(ValueError, match="longer"):
        read_json({"columns": ["r"], "data": [[1, 2]]})


def test_lines_may_be_parted_by_blank_lines():
    assert read_json(' \n{"r": 1}\n\n{"r": 2} \n {"r": 3}\n') == {"r": [1, 2, 3]}


def test_a_record_of_settings_or_of_a_last_value_is_no_step():
    steps = [{"r": 1, "gamma": 0.5, "run": "a"}, {"r": 2, "gamma": 0.5, "run": "a"}]
    lines = [{"lam": 0.25, "gamma": 0.5, "run": "a"}, *steps, {"last_value": 3}]
    assert read_json(lines) == {"lam": 0.25, "gamma": [0.5, 0.5], "run": None, "r": [1, 2], "last_value": 3}


def test_a_file_of_spaces_is_called_empty():
    assert refusal(read_json, " \n") == "it is empty"


def test_a_damaged_line_is_refused_by_its_number():
    with pytest.raises(ValueError, match="line 3"):
        read_json('{"r": 1}\n{"r": 2}\n{"r": }')
