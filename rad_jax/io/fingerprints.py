"""A digest of any value, the user's own code included, that is the same in every process.

A function's digest covers its bytecode, its closure, and the globals that it names, followed
through the user's modules. Installed libraries aren't followed. That can't see all that code reads,
so `behaviours` and `sweeps.probes` also look at what it does. Stored checkpoints hold these
digests, so the digest of a value must stay as it is.
"""

import dataclasses
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np
import optax

from rad_jax.core import checks
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import name_of

_BY_NAME = {"rad_jax", "jax", "jaxlib", "flax", "optax", "numpy", *sys.stdlib_module_names}
"""Libraries whose code is known by its name. `library_digest` covers their versions."""
_LOADS, _ATTRIBUTE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR", "LOAD_METHOD")


class Digester:
    """Makes digests, and remembers them by object. Use a new one after any object changes."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, str]] = {}
        self._entries: dict[int, dict[str, str]] = {}
        """The digests of each dict's keys and values."""
        self.met_own_code = False

    def __call__(self, value: object) -> str:
        """The digest of `value`. That of a number or a text is its `repr`."""
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            hashed = hashlib.sha256()
            for part in self._parts(value):
                hashed.update(part if isinstance(part, memoryview) else f"{self(part)},".encode())
            self._seen[id(value)] = value, hashed.hexdigest()[:32]
        return self._seen[id(value)][1]

    def ignoring_changes_since(self, earlier: "Digester") -> "Digester":
        """A new digester that is blind to what changed between an earlier one and this one.

        That is each list and set that changed, and each such entry of a dict.
        """
        blind = Digester()
        for address, (value, found) in self._seen.items():
            if earlier._seen.get(address, (None, found))[1] == found:
                continue
            if isinstance(value, list | set):
                blind._seen[address] = value, "changing"
            elif isinstance(value, dict):
                steady = self._entries[address].items() & earlier._entries[address].items()
                blind._seen[address] = value, digest(sorted(steady))
        return blind

    def _parts(self, value: object) -> Iterable[object]:
        if isinstance(value, LazyRows):
            return _of_lazy_rows(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return _of_array(value)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, types.FunctionType):
            self.met_own_code |= not _library(value.__globals__.get("__name__"))
            return _of_function(value)
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return _of_class(value)
        if isinstance(value, tuple | list):
            return [type(value), *value]
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, Mapping):
            self._entries[id(value)] = {self(key): self(held) for key, held in value.items()}
            return ["mapping", *value.items()]
        if hasattr(value, "__wrapped__") and _is_exported(value):  # Such as jax.nn.relu.
            return [value.__module__, name_of(value)]
        return [type(value), _state(value)]


def digest(value: object) -> str:
    """The digest of one value."""
    return Digester()(value)


def library_digest() -> str:
    """A digest of rad_jax's source, and of the versions of the libraries that it computes with.

    Any edit or upgrade changes it. An edit since the import may or may not be running, so the
    source counts both as it was then and as it is now.
    """
    versions = [library.__version__ for library in (flax, jax, np, optax)]
    return digest((_SOURCE_AT_IMPORT, _source_digest(), versions))


def _source_digest() -> str:
    package, hashed = Path(__file__).parent.parent, hashlib.sha256()
    for file in sorted(package.rglob("[a-z_]*.py")):
        if file.relative_to(package).parts[0].removesuffix(".py") not in _NO_PART_IN_RUNS:
            hashed.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return hashed.hexdigest()


_NO_PART_IN_RUNS = {"cli", "device_check", "plots"}
_SOURCE_AT_IMPORT = _source_digest()


def _of_array(array: np.ndarray | np.generic | jax.Array) -> list[object]:
    if isinstance(array, jax.core.Tracer):  # Code under jit or vmap can hold one.
        return [str(array.dtype), array.shape]
    if isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    flat = np.ascontiguousarray(array).reshape(-1)
    content = flat.tolist() if flat.dtype.hasobject else flat.view(np.uint8).data
    return [str(array.dtype), array.shape, content]


def _of_lazy_rows(rows: LazyRows) -> Iterator[object]:
    """What `_of_array` gives for the same rows as floats, without holding them all."""
    yield from (str(checks.float_type()), rows.shape)
    for _, piece in rows.pieces():
        yield np.ascontiguousarray(piece, checks.float_type()).reshape(-1).view(np.uint8).data


@functools.cache
def _library(module: str | None) -> str | None:
    """What stands for an installed library's code, or None for the user's own module."""
    package = str(module).partition(".")[0]
    if package in _BY_NAME and package != "__main__":
        return package if package == "rad_jax" else module
    file = Path(getattr(sys.modules.get(str(module)), "__file__", None) or "")
    if {"site-packages", "dist-packages"}.isdisjoint(file.parts):
        return None
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _is_exported(value: object) -> bool:
    home, name = str(getattr(value, "__module__", "")), getattr(value, "__name__", "")
    return home.partition(".")[0] in _BY_NAME and getattr(sys.modules.get(home), name, 0) is value


def _of_function(function: types.FunctionType) -> list[object]:
    code, library = function.__code__, _library(function.__globals__.get("__name__"))
    held = []
    for cell in function.__closure__ or ():
        if cell != types.CellType():
            held.append(cell.cell_contents)
    if library == "rad_jax" or (library and code.co_name != "<lambda>"):
        return [library, code.co_qualname, held, function.__defaults__ if held else None]
    used = list(_instructions(code))
    names, space = (
        sorted({step.argval for step in used if step.opname in _LOADS}),
        function.__globals__,
    )
    named = [(name, space[name]) for name in names if name in space]
    attributes = sorted({step.argval for step in used if step.opname in _ATTRIBUTE_LOADS})
    modules = [value for value in (*held, *dict(named).values()) if _is_own_module(value)]
    for module in modules:  # It grows, to follow `helpers.margin` into the user's `helpers`.
        for name in filter(vars(module).__contains__, attributes):
            named.append((name, value := getattr(module, name)))
            if _is_own_module(value) and value not in modules:
                modules.append(value)
    return [code, held, named, function.__defaults__, function.__kwdefaults__]


def _is_own_module(value: object) -> bool:
    return isinstance(value, types.ModuleType) and not _library(value.__name__)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _of_class(cls: type) -> list[object]:
    if library := _library(cls.__module__):
        return [library, cls.__qualname__]
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith("__") or name in ("__call__", "__init__", "__post_init__")
    }
    return [cls.__name__, cls.__bases__, members]


def _state(value: Any) -> object:  # noqa: ANN401
    """What tells an object from others of its class."""
    if dataclasses.is_dataclass(value):
        fields = [(field, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
        return {
            field.name: held
            for field, held in fields
            if held is not None and field.metadata.get("digested", lambda _: True)(held)
        }
    if hasattr(type(value), "get_params"):  # An estimator: its settings, and what it has learned.
        held = getattr(value, "__dict__", {})
        return value.get_params(deep=False) | {k: v for k, v in held.items() if k.endswith("_")}
    if isinstance(value, property) or hasattr(value, "__wrapped__"):  # Such as jit's wrapper.
        return [getattr(value, name, None) for name in ("fget", "__wrapped__", "jvp", "fwd", "bwd")]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # Locks, files and the like, which refuse in many ways.
        return getattr(value, "__dict__", None)
    return reduced if isinstance(reduced, str) else [*reduced[:3], *map(_listed, reduced[3:5])]


def _listed(items: Iterable[object] | None) -> list[object]:
    return list(items or ())
