import numpy as np
import pytest

from refppo.oracle.files.tables import read_table
from tests.oracle.files.helpers import refusal

NO_HEADER = "no header with names such as rewards and values in the first 50 lines"
CLEAN = {"reward": [-1.5, 2], "done": [0, 1]}


def read(text):
    return read_table(text)[0]


def known(text):
    return {name: column for name, column in read(text).items() if column is not None}


@pytest.mark.parametrize(
    "text",
    [
        "reward,done\n-1.5,0\n2,1",
        '"reward", "done"\n"-1,5", "FALSE"\n2,True\n',
        "reward;done\n-1,500;0\n2;1\n",
        "reward\tdone\n-1.5\t0\n2\t1\n",
        "reward | done\n-1.5 | false \n2 | true \n",
        'reward,done\n"-1,50",0\n"2,0000",1\n',
        "X reward done\n7 -1.5 0\n8 2 1\n",
        "reward done\n\n-1.5,0\n2,1\n",
        "reward|done\n-1.5|0\n2|1\n",
        "# reward   done  \n-1.500e+00   0\n 2.000e+00 \t 1 \n",
        "# reward,done\n\n-1.5 0\n2 1\n",
        "# reward done\n-1.5,0\n2,1\n",
        "reward,done\n\n-1.5,0,,\n,\n2,1\n\n",
        'note,reward,done\n#2 starts,-1.5,0\n"two\nlines, and a comma",2,1\n',
        "\treward\tdone\n0\t-1.5\t0\n1\t2\t1\n",
    ],
    ids=ascii,
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert (known(text), read_table(text)[1]) == (CLEAN, [])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Rewards and values of run 3\n\nreward,done\n-1.5,0\n2,1\n", "1, 2"),
        ("Rewards, values, run 3\nreward;done\n-1,5;0\n2;1\n", "1"),
        ("gamma;0,99;lambda;0,95;clip;0,2\nreward;done\n-1,5;0\n2;1\n", "1"),
        ("reward,done\n-1.5,0\nreward,done\n2,1\n", "3"),
        ("reward,done\n# a remark\n-1.5,0\n# saved, again\n2,1\nNA,NA\n", "2, 4, 6"),
        ("\n" * 49 + "reward,done\n-1.5,0\n2,1\n", "1, 2, 3, 4, 5, 6, 7, 8 and 41 more"),
    ],
    ids=range(6),
)
def test_lines_without_a_step_are_skipped_and_listed(text, lines):
    assert read_table(text) == (CLEAN, [f"These lines hold no step, and were skipped: {lines}."])


def test_an_index_column_and_text_are_left_unread():
    assert read(",note,r,v,note\n0,a,1,2,b\n") == {"": None, "note": None, "r": [1], "v": [2]}


def test_wide_observations_in_columns_or_in_one_cell_change_nothing():
    names = ",".join(f"obs_{number}" for number in range(300))
    assert known(f'{names},frame,r,v\n{"0," * 300}"[{"0.5, " * 30_000}]",1,2\n') == {"r": [1], "v": [2]}


@pytest.mark.parametrize("name", ["next_values", "lam", "clip", "kl", "last_done", "episode", "log_std"])
def test_a_cell_that_need_not_be_known_may_be_blank_and_digits_are_kept(name):
    contents = read(f"{name},v,r\n#N/A,0.123456789012,1\n")
    np.testing.assert_equal(contents, {name: [np.nan], "v": [0.123456789012], "r": [1]})


def test_a_row_with_one_number_is_a_step():
    np.testing.assert_equal(read("v,adv,ret\n1,,\n"), {"v": [1], "adv": [np.nan], "ret": [np.nan]})


def test_labels_and_actions_may_be_text():
    assert read("env,action,r\nleft,jump,1\n7,,2\n") == {
        "env": ["left", "7"],
        "action": ["jump", ""],
        "r": [1, 2],
    }


def test_a_cell_may_hold_a_number_for_each_environment():
    assert read("r,v\n[1 2],[3 4]\n[5 6],[7 8]\n") == {"r": [[1, 2], [5, 6]], "v": [[3, 4], [7, 8]]}


def test_only_a_distributions_columns_are_read_with_their_numbers():
    assert read("mean_0,action[0],r2\n1,3,5\n") == {"mean_0": [1], "action[0]": [3], "r2": None}


def test_words_among_labels_and_actions_do_not_make_a_line_a_comment():
    assert read("env,action,r\nleft,jump,1\n")["r"] == [1]


@pytest.mark.parametrize(
    "text",
    [
        "   reward  done\n0    -1.5     0\n1     2.0     1\nand that is all of it\n",
        "  reward done\n-1.5 0\n2 1\n",
        " reward,done\n-1.5 , 0\n2 , 1\n",
    ],
    ids=range(3),
)
def test_an_index_without_a_heading_is_known_by_the_space_above_it(text):
    assert known(text) == CLEAN
    assert read("Run 3\n" + text).keys() - CLEAN.keys() <= {""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", NO_HEADER),
        ("r,gamma\n1,2\n", NO_HEADER),
        ("\n" * 50 + "r,v\n1,2\n", NO_HEADER),
        ("r,v\n", "there are no rows of numbers below the header"),
        ("r,v", "there are no rows of numbers below the header"),
        ("r,v,r\n1,2,3\n", "line 1: two columns have the same heading"),
        ("title\nr,v\n1,2\n\n3\n", "line 5: v is '', where it must be a number"),
        ("r,v\n1,5,2\n1,5,3\n", "line 2 has more cells than the 2 of the header"),
        ("r v\n1 5 2\n", "line 2 has more cells than the 2 of the header"),
        ("r,v,adv\n#N/A,1,2\n", "line 2: r is '#N/A', where it must be a number"),
        ("r,adv\n1,\n1," + "x" * 50, f"line 3: adv is '{'x' * 40}', where it must be a number"),
        (
            'r,v\n"-1,250",2\n"3,250",2\n',
            "line 2: r is '-1,250', whose comma may mark decimals or thousands: use a decimal point",
        ),
    ],
    ids=range(12),
)
def test_a_table_that_cannot_be_read_is_refused_with_its_line(text, message):
    assert refusal(read, text) == message


def test_the_commonest_delimiter_of_the_header_splits_the_table():
    assert known("r,pi(a|s),v\n1,2,3\n") == known("r;note, long;v\n1;2;3\n") == {"r": [1], "v": [3]}


def test_a_footer_with_a_number_among_its_words_is_no_step():
    contents, notes = read_table("r v adv\n1 2 3\nFinished in 12 s\n")
    assert (contents["r"], notes) == ([1], ["These lines hold no step, and were skipped: 3."])


def test_one_row_shows_what_splits_it():
    assert read("r v\n1,2") == {"r": [1], "v": [2]}


def test_a_table_so_wide_that_pandas_reads_it_in_parts_stays_text_throughout():
    assert read("r,v" + "," * 2**14 + "\n1,2" * 70)["v"] == [2] * 70
