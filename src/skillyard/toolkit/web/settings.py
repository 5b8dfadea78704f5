"""Reads the operator's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from skillyard import SkillUnavailableError

T = TypeVar("T")
Value: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z")]
"""Text that a header can hold."""


def read(value: Any, shape: type[T], key: str) -> T:
    for inner in (value, *value.values()) if isinstance(value, Mapping) else ():
        if isinstance(inner, Mapping) and inner.keys() == {"env"}:
            raise SkillUnavailableError(
                f"The config's {key} needs the variable {inner['env']}. Set it where Skillyard starts."
            )
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise SkillUnavailableError(f"Mend {key} in the config: {error}.") from None
