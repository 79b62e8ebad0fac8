"""Settings that are checked once, and refused in one line."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from refppo.errors import InputError

LARGEST_SIZE = 100_000  # of what is allocated, so that a slip of the finger cannot fill the memory
LARGEST_NUMBER = 10**30  # well inside float32, in which torch would otherwise overflow

Count = Annotated[int, Field(ge=1)]
Size = Annotated[Count, Field(le=LARGEST_SIZE)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=LARGEST_NUMBER)]
Weight = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]
Activation = Literal["tanh", "relu", "leaky_relu", "elu", "gelu", "silu"]


def unknown_setting(name: str, known: Collection[str]) -> InputError:
    if similar := get_close_matches(name, known):
        return InputError(f"there is no setting {name!r}; did you mean {similar[0]}?")
    return InputError(f"there is no setting {name!r}; `refppo train --help` lists them")


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def unknown(cls, name: str) -> InputError:
        return unknown_setting(name, cls.model_fields)

    def __init__(self, /, **settings: Any) -> None:
        fields = type(self).model_fields
        for name, value in settings.items():
            if name not in fields:
                raise self.unknown(name)
            if isinstance(value, bool) and fields[name].annotation is not bool:
                raise InputError(f"{name} is {value}: it needs a value, not true or false")
            # In YAML, Python's None is a word like any other.
            if isinstance(value, str) and value.lower() == "none" and fields[name].default is None:
                settings[name] = None
        try:
            super().__init__(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{problem['loc'][0]} is {problem['input']!r}: {problem['msg']}") from None
