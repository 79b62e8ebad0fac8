from refppo import Config
from refppo.like import translate


def converted(library, **theirs):
    return Config(**translate(library, Config.model_fields, dict(Config()), theirs).settings)


def differences(library, **theirs):
    """Those that the library's defaults do not have."""
    usual, now = (
        translate(library, Config.model_fields, dict(Config()), each).report.split("\n- ")
        for each in ({}, theirs)
    )
    return [line for line in now if line not in usual]
