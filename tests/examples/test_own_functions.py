from examples.oracle import own_functions


def test_refppos_formulas_pass_the_oracle_with_the_conventions_that_they_state():
    reports = own_functions.reports().values()
    assert {(finding.kind, finding.name) for report in reports for finding in report.findings} == {
        ("convention", "sample-std"),
        ("convention", "one-sample-skipped"),
        ("convention", "value-clip-maximum"),
    }
