"""Settings: the named, checked fields of a recipe's parts and of a task.

A part is a frozen dataclass and a pytree. Each of its settings has a parser, which turns a user's
value into the stored one or refuses it. Numbers are leaves, so new values need no new trace.
"""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

from rad_jax.core.checks import is_traced

Parser = Callable[[str, Any], Any]
T = TypeVar("T")
UNDIGESTED = {"digested": False}
"""The metadata of a dataclass's field that has no effect on results."""


def setting(parse: Parser, *, static: bool = False) -> Any:
    """Declare a field that users may set and sweep. A static one shapes the compiled program."""
    return dataclasses.field(metadata={"parse": parse, "static": static})


@dataclass_transform(frozen_default=True, field_specifiers=(setting, dataclasses.field))
def part(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


@functools.cache
def _parsers(cls: Any) -> dict[str, Parser]:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {field.name: field.metadata["parse"] for field in fields if "parse" in field.metadata}


@functools.cache
def names(*classes: Any) -> tuple[str, ...]:
    """The names of the settings of these kinds of part."""
    return tuple(name for cls in classes for name in _parsers(cls))


def current(*owners: Any) -> dict[str, Any]:
    """The settings of some parts or of a task, by name."""
    return {name: getattr(owner, name) for owner in owners for name in _parsers(owner.__class__)}


def update(owner: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of `owner` with those of `changes` that are its own, parsed and checked."""
    return checked(changed(owner, changes), owner)


def changed(owner: Any, changes: Mapping[str, Any]) -> Any:
    """`update`, with each setting parsed but the whole not yet checked."""
    parsers = _parsers(owner.__class__)
    if parsers.keys().isdisjoint(changes):
        return owner
    parsed = {
        name: parse(name, changes[name]) for name, parse in parsers.items() if name in changes
    }
    return type(owner)(**vars(owner) | parsed)


def checked(new: Any, old: Any) -> Any:
    """`new`, once it passes its own check of what no one setting's parser can see."""
    if new is not old and hasattr(new, "check"):
        new.check()
    return new


def refuse_unknown(kind: str, given: Iterable[Any], valid: Iterable[Any]) -> None:
    """Raise an error that lists the valid names, if any of `given` isn't one."""
    valid = tuple(valid)
    for name in given:
        if name not in valid:
            raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(map(str, valid))}.")


def real(low: float, high: float = math.inf, ends: str = "[)") -> Parser:
    """A parser of numbers from `low` to `high`. `ends` says which ends count, as in "(]"."""

    def parse(name: str, value: Any) -> Any:
        if is_traced(value):
            return value
        array = np.asarray(value)
        if array.ndim == 0 and array.dtype.kind in "iuf":
            number = float(array)
            above = number >= low if ends[0] == "[" else number > low
            below = number <= high if ends[1] == "]" else number < high
            if above and below:
                return number
        raise ValueError(
            f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, but is {value!r}."
        )

    return parse


def whole(low: int, high: int = 2**31 - 1) -> Parser:
    """A parser of integers from `low` to `high`."""

    def parse(name: str, value: Any) -> Any:
        if is_traced(value):
            return value
        number = value.item() if getattr(value, "shape", None) == () else value
        is_number = isinstance(number, numbers.Real) and not isinstance(number, bool)
        if is_number and low <= number <= high and number % 1 == 0:
            return int(number)
        raise ValueError(f"{name} must be an integer from {low} to {high:,}, but is {value!r}.")

    return parse


def one_of(*choices: str, **aliases: str) -> Parser:
    """A parser of one of some names, or of another spelling of one."""

    def parse(name: str, value: Any) -> str:
        refuse_unknown(name, [value := aliases.get(str(value), value)], choices)
        return str(value)

    return parse


def optional(parse: Parser) -> Parser:
    """A parser that also accepts None, which leaves the choice to the library."""
    return lambda name, value: None if value is None else parse(name, value)


def flag(name: str, value: Any) -> bool:
    """The parser of a switch."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)
