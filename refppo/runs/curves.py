"""The numbers in a row of the log that are worth drawing."""

from statistics import fmean

from refppo.runs.log import Row

DIAGNOSTICS = (
    "policy_loss",
    "value_loss",
    "entropy",
    "approximate_kl",
    "clip_fraction",
    "explained_variance",
)


def curve_points(row: Row) -> dict[str, float]:
    """By name. One that the row lacks, such as the return when no episode ended, is left out."""
    points = {name: row[name] for name in DIAGNOSTICS if row[name] is not None}
    if row["episodes"]:
        points["return"] = fmean(episode["total_reward"] for episode in row["episodes"])
        points["episode_length"] = fmean(episode["length"] for episode in row["episodes"])
    if row.get("evaluation"):
        points["evaluated_return"] = row["evaluation"]["mean_return"]
    return points
