"""Write docs/api.md from the public names' signatures and docstrings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import rad_jax as rad

PAGE = Path(__file__).with_name("api.md")
CLASSES = "Data", "Recipe", "Step", "Fitted", "SweepResult", "Detector", "PartialKFold"
HEAD = """# API reference

Every public name, with its arguments and their defaults. `help(rad.NAME)` describes each argument
and the result, with an example. This page is written by `docs/make_api.py`.
"""
INTERNAL = {
    *("Choice", "facts", "summarize", "on", "as_start", "accepted_names", "parts", "stamp"),
    *("brightness", "bucketed", "checked", "count_rows", "live_weights", "take"),
    *("with_checked_groups", "without_padding", "without_wild_rows"),
}
"""What the library's own modules call on public classes, and users have no need of."""


def default_of(argument: inspect.Parameter) -> str:
    """An argument's default as it is typed, with its equals sign."""
    if (value := argument.default) is argument.empty or repr(value) == "<factory>":
        return ""
    text = value.__name__ if callable(value) and hasattr(value, "__name__") else repr(value)
    return "=" + (text.replace("'", '"') if len(text) < 40 else "...")


def signature_of(function: Callable[..., object]) -> str:
    """The arguments in brackets, with no types."""
    given = inspect.signature(function).parameters
    hidden = ("parent", "name") if "parent" in given else ("self",)  # Flax adds the two.
    shown = [p for p in given.values() if p.name[0] != "_" and p.name not in hidden]
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    texts = [stars.get(p.kind.name, "") + p.name + default_of(p) for p in shown]
    kinds = [p.kind.name for p in shown]
    if "KEYWORD_ONLY" in kinds and "VAR_POSITIONAL" not in kinds:
        texts.insert(kinds.index("KEYWORD_ONLY"), "*")
    return f"({', '.join(texts)})"


def row(name: str, thing: object) -> str:
    """One line of a table."""
    summary = " ".join(str(inspect.getdoc(thing)).split("\n\n")[0].split()).replace("|", r"\|")
    is_enum_or_error = isinstance(thing, type) and issubclass(thing, int | Exception)
    if callable(thing) and not is_enum_or_error and not getattr(thing, "_is_protocol", False):
        name += signature_of(thing)
    return f"| `{name}` | {summary} |"


def members(owner: type | ModuleType) -> dict[str, object]:
    """What a module or a class defines for users."""
    home = owner.__module__ if isinstance(owner, type) else owner.__name__
    names = vars(owner).get("__all__") or [name for name in vars(owner) if name[0] != "_"]
    found = {name: getattr(owner, name) for name in names if name not in INTERNAL}
    return {
        name: thing
        for name, thing in found.items()
        if str(getattr(getattr(thing, "fget", thing), "__module__", "")).startswith(home)
        and inspect.getdoc(thing)
    }


def sections() -> dict[str, dict[str, object]]:
    """The public things by name, under the name of what holds them."""
    public = {name: getattr(rad, name) for name in sorted(rad.__all__, key=str.lower)}
    modules = {f"rad.{name}": m for name, m in public.items() if inspect.ismodule(m)}
    owners = {f"rad.{name}": public[name] for name in CLASSES} | modules
    top = {name: thing for name, thing in public.items() if not inspect.ismodule(thing)}
    return {"rad": top} | {title: members(owner) for title, owner in owners.items()}


def page() -> str:
    """The whole page."""
    tables = [
        f"## `{title}`\n\n| Name | What it is |\n|---|---|\n"
        + "".join(f"{row(*item)}\n" for item in things.items())
        for title, things in sections().items()
    ]
    return "\n".join([HEAD, *tables])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
