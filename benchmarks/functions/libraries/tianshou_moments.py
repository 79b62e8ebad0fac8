"""Calls Tianshou's RunningMeanStd.update."""

from tianshou.utils.statistics import RunningMeanStd


def moments(batches):
    statistics = RunningMeanStd()
    for batch in batches:
        statistics.update(batch)
    return statistics.mean, statistics.var
