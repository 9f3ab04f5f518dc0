"""The kinds of value that a setting can have, in each form that people give them."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return () if value is None else value


def _as_turns(value: Any) -> int | tuple[str, ...]:
    entries = tuple(map(str, _as_list(value if isinstance(value, list | tuple) else str(value))))
    if not all(re.fullmatch(r"(.+= ?)?(0|90|180|270)", entry) for entry in entries):
        raise ValueError("it must be 0, 90, 180 or 270")
    return entries if len(entries) > 1 or "=" in "".join(entries) else int("".join(entries) or 0)


Turns = Annotated[int | tuple[str, ...], BeforeValidator(_as_turns)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


def setting(default: Any, description: str, low: Any = None, high: Any = None) -> Any:
    return Field(default, description=description, ge=low, le=high)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
