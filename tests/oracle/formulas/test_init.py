from pathlib import Path

from refppo.oracle import explain


def test_the_page_of_faults_is_the_table_that_explain_prints():
    page = (Path(__file__).parents[3] / "docs" / "faults.md").read_text(encoding="utf-8")
    is_current = page[page.index("## Checks") :] == explain() + "\n"
    assert is_current, (
        "replace the tables in docs/faults.md with the output of `refppo explain`, and commit it"
    )
