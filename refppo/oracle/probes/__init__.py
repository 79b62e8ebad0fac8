"""Tiny Gymnasium environments whose best actions and values are known, and a check that trains on them.

Importing this package registers them, so any trainer can name one as `refppo.oracle.probes:ProbeReward-v0`.
"""

from refppo.oracle.probes.check import check_trainer as check_trainer
