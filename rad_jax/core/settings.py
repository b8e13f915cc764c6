"""Settings: the named, checked fields of a recipe's parts and of a task.

A part is a frozen dataclass and a pytree. Each of its settings has a parser, which turns a user's
value into the stored one or refuses it. Numbers are leaves, so new values need no new trace.
"""

import dataclasses
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self, TypeVar, cast, dataclass_transform

import jax
import numpy as np

from rad_jax.core.checks import is_traced

Parser = Callable[[str, Any], Any]
"""`(name, value) -> value`. Users may pass anything, and each parser stores its own type."""
T = TypeVar("T")

UNDIGESTED = {"digested": lambda _: False}
"""The metadata of a dataclass's field that has no effect on results."""
DIGESTED_UNLESS_EMPTY = {"digested": bool}
"""The metadata of a field that leaves digests as they were before it existed, while it is empty."""
STATIC = {"static": True}
"""The metadata of a part's field that shapes the compiled program, and is no setting."""


def setting(parse: Parser, *, static: bool = False) -> Any:  # noqa: ANN401
    """Declare a field that users may set and sweep. A static one shapes the compiled program."""
    return dataclasses.field(metadata={"parse": parse, "static": static})


@dataclass_transform(frozen_default=True, field_specifiers=(setting, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


class WithSettings:
    """Meets `interfaces.Configurable`, for a dataclass whose fields are declared by `setting`."""

    @classmethod
    def blank(cls) -> Self:
        """An instance with None for every setting, for `with_settings` to fill."""
        return cls(**dict.fromkeys(_parsers(cls)))

    @property
    def settings(self) -> dict[str, Any]:
        """The present values, by name."""
        return {name: vars(self)[name] for name in _parsers(self.__class__)}

    def accepted_names(self, changes: Mapping[str, object]) -> Collection[str]:
        """The names of the settings."""
        return _parsers(self.__class__).keys()

    def with_settings(self, changes: Mapping[str, object]) -> Self:
        """A copy with those of `changes` that are its own, each parsed."""
        parsers = _parsers(self.__class__)
        if parsers.keys().isdisjoint(changes):
            return self
        parsed = {
            name: parse(name, changes[name]) for name, parse in parsers.items() if name in changes
        }
        return type(self)(**vars(self) | parsed)

    def check(self) -> None:
        """Refuse what no one setting's parser can see. By default, that is nothing."""

    def checked(self) -> Self:
        """A copy with every setting parsed, and the whole checked."""
        parsed = self.with_settings(self.settings)
        parsed.check()
        return parsed


def _find_parsers(cls: type) -> dict[str, Parser]:
    fields = dataclasses.fields(cls)
    return {field.name: field.metadata["parse"] for field in fields if "parse" in field.metadata}


_parsers: Callable[[type], dict[str, Parser]] = functools.cache(_find_parsers)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Fixed:
    """A value of any type, held in a pytree's structure so that it is never traced."""

    value: object

    @staticmethod
    def unwrap(value: object) -> object:
        """What a `Fixed` holds, and any other value as it is."""
        return value.value if isinstance(value, Fixed) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        try:
            hash(self.value)
        except TypeError:  # A list or an array equals only itself.
            return id(self.value)
        return type(self.value), self.value


REQUIRED = inspect.Parameter.empty
"""The default of a keyword argument that has none."""


def keyword_defaults(function: Callable[..., object], *positional: str) -> dict[str, object]:
    """A user's function's settings: its arguments after those named here, with their defaults."""
    expected = f"Expected a function of ({', '.join(positional)})"
    if not callable(function):
        raise TypeError(f"{expected}, but got {function!r}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Compiled code may have none.
        return {}
    try:
        taken = signature.bind_partial(*positional).arguments
    except TypeError:
        raise TypeError(f"{expected}, but {name_of(function)} takes {signature}.") from None
    return {
        name: argument.default
        for name, argument in signature.parameters.items()
        if name not in taken
        and argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
    }


def refuse_unset(owner: str, values: Mapping[str, object]) -> None:
    """Raise an error if a keyword argument with no default has been given no value either."""
    if unset := [name for name, value in values.items() if value is REQUIRED]:
        raise ValueError(
            f"{owner} needs a value for {', '.join(unset)}. Give it a default, or set it by name "
            "in the recipe or the grid."
        )


def name_of(function: object) -> str:
    """What to call a user's function or callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def refuse_unknown(kind: str, given: Iterable[object], valid: Iterable[object]) -> None:
    """Raise an error that lists the valid names, if any of `given` isn't one."""
    valid = tuple(valid)
    for name in given:
        if name not in valid:
            raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(map(str, valid))}.")


def real(low: float, high: float = math.inf, ends: str = "[)") -> Parser:
    """A parser of numbers from `low` to `high`. `ends` says which ends count, as in "(]"."""

    def parse(name: str, value: object) -> object:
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

    def parse(name: str, value: object) -> object:
        if is_traced(value):
            return value
        is_array = getattr(value, "shape", None) == ()
        number = cast(float, np.asarray(value).item() if is_array else value)
        is_number = isinstance(number, numbers.Real) and not isinstance(number, bool)
        if is_number and low <= number <= high and number % 1 == 0:
            return int(number)
        raise ValueError(f"{name} must be an integer from {low} to {high:,}, but is {value!r}.")

    return parse


def one_of(*choices: str, **aliases: str) -> Parser:
    """A parser of one of some names, or of another spelling of one."""

    def parse(name: str, value: object) -> str:
        refuse_unknown(name, [value := aliases.get(str(value), value)], choices)
        return str(value)

    return parse


def optional(parse: Parser) -> Parser:
    """A parser that also accepts None, which leaves the choice to the library."""
    return lambda name, value: None if value is None else parse(name, value)


def flag(name: str, value: object) -> bool:
    """The parser of a switch."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)
