"""Many runs from one file. In reading order: trial, plan, executors, running, measures, summary, plots."""
