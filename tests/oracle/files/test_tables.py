import numpy as np
import pytest

from refppo.oracle.files.tables import read_table
from tests.oracle.files.helpers import refusal

NO_HEADER = "no header with names such as rewards and values in the first 50 lines"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "dump.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "dump.csv")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "reward,done\n-1.5,0\n2,1",
        "reward,done\r\n-1.5,False\r\n2,True\r\n",
        "reward;done\n-1,5;FALSE\n2;TRUE\n",
        "reward;done\n-1,500;0\n2;1\n",
        'reward,done\n"-1,5",0\n2,1\n',
        "reward\tdone\n\N{MINUS SIGN}1.5\t0\n2\t1\n",
        "reward | done\n-1.5 | false \n2 | true \n",
        "# reward done\n-1.500e+00   0\n 2.000e+00   1 \n",
        "Rewards and values of run 3\n\nreward,done\n-1.5,0\n2,1\n",
        "rewards\nreward,done\n-1.5,0\n2,1\n",
        "reward,done\n\n-1.5,0,,\n,\n# a remark\n2,1\n",
        "\n" * 49 + "reward,done\n-1.5,0\n2,1\n",
    ],
    ids=lambda text: ascii(text.lstrip()),
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    np.testing.assert_equal(read(text), {"reward": [-1.5, 2], "done": [0, 1]})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_the_encoding_does_not_matter(read, encoding):
    np.testing.assert_equal(read("r,v,place\n1,2,café\n", encoding), {"r": [1], "v": [2], "place": None})


def test_an_index_column_and_text_are_left_unread(read):
    contents = read(',note,r,v\n0,"two\nlines, and a comma",1,2\n')
    np.testing.assert_equal(contents, {"": None, "note": None, "r": [1], "v": [2]})


@pytest.mark.parametrize("name", ["next_values", "lam", "clip", "kl", "last_done"])
def test_a_cell_that_need_not_be_known_may_be_blank_and_digits_are_kept(read, name):
    np.testing.assert_equal(read(f"{name},v\n,0.123456789012\n"), {name: [np.nan], "v": [0.123456789012]})


def test_a_header_is_read_to_its_hundred_thousandth_character(read):
    assert read("r," + "." * 99_996 + ",v\n1,2,3")["v"] == 3
    assert refusal(read, "r," + "." * 99_997 + ",v\n1,2,3") == NO_HEADER


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", NO_HEADER),
        ("\n" * 50 + "r,v\n1,2\n", NO_HEADER),
        ("r,v\n", "there are no rows below the header"),
        ("r,v,r\n1,2,3\n", "line 1: two columns have the same heading"),
        ("title\nr,v\n1,2\n3\n", "line 4 has 1 cells, and the header 2"),
        ("r,v\n1,5,,2\n", "line 2 has 4 cells, and the header 2"),
        ("title\nr,v\n1,2\n3,\t\n", "line 4: v is empty"),
        ("r,v\n1,n/a\n", "line 2: v is 'n/a', which is not a plain number"),
        (
            'r,v\n"-1,250",2\n',
            "line 2: r is '-1,250', whose comma may mark decimals or thousands: use a decimal point",
        ),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_its_line(read, text, message):
    assert refusal(read, text) == message
