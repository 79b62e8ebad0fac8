"""Checks a whole PPO update, from a batch to new weights, on a model small enough to work out by hand."""

from refppo.oracle.update.cases import UpdateCase as UpdateCase
from refppo.oracle.update.cases import make_cases as make_cases
from refppo.oracle.update.check import check_update as check_update
