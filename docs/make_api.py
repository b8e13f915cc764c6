"""Write docs/api.md from the public names' signatures and docstrings."""

import inspect
from pathlib import Path
from typing import Any

import rad_jax as rad

PAGE = Path(__file__).with_name("api.md")
CLASSES = "Data", "Recipe", "Fitted", "SweepResult", "Detector"
HEAD = """# API reference

Every public name, with its arguments. `help(rad.NAME)` has the defaults and the details. This page
is written by `docs/make_api.py`.
"""
HELPERS = {
    "Choice",
    "T",
    "brightness",
    "bucketed",
    "checked",
    "count_rows",
    "has_valid_groups",
    "parts",
    "tamed",
    "facts",
    "moments",
    "summarize",
}


def row(name: str, thing: Any) -> str:
    summary = " ".join(str(inspect.getdoc(thing)).split("\n\n")[0].split()).replace("|", r"\|")
    is_enum_or_error = isinstance(thing, type) and issubclass(thing, int | Exception)
    if callable(thing) and not is_enum_or_error:
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
        given = inspect.signature(thing).parameters.values()
        names = [stars.get(p.kind.name, "") + p.name for p in given if p.name[0] != "_"]
        hidden = ("parent", "name") if "parent" in names else ("self",)  # Flax adds the two.
        name += f"({', '.join(n for n in names if n not in hidden)})"
    return f"| `{name}` | {summary} |"


def members(owner: Any) -> dict[str, Any]:
    """What a module or a class defines for users."""
    is_class = isinstance(owner, type)
    home = owner.__module__ if is_class else owner.__name__
    found = {name: getattr(owner, name) for name in vars(owner) if name[0] != "_"}
    return {
        name: thing
        for name, thing in found.items()
        if str(getattr(getattr(thing, "fget", thing), "__module__", "")).startswith(home)
        and inspect.getdoc(thing)
        and name not in HELPERS
    }


def page() -> str:
    public = {name: getattr(rad, name) for name in sorted(rad.__all__, key=str.lower)}
    modules = {f"rad.{name}": m for name, m in public.items() if inspect.ismodule(m)}
    sections = {"rad": {name: x for name, x in public.items() if not inspect.ismodule(x)}}
    owners = {f"rad.{name}": public[name] for name in CLASSES} | modules
    sections |= {title: members(owner) for title, owner in owners.items()}
    tables = [
        f"## `{title}`\n\n| Name | What it is |\n|---|---|\n"
        + "".join(f"{row(*item)}\n" for item in things.items())
        for title, things in sections.items()
    ]
    return "\n".join([HEAD, *tables])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
