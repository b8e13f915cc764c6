"""The readers of earlier formats. Each turns a file's JSON header into that of today's version."""

from typing import TypeAlias

Json: TypeAlias = "dict[str, Json] | list[Json] | str | float | None"


def upgrade(kind: str, header: dict[str, Json]) -> None:
    """Bring the header of a file of this kind up to date, in place."""
    if header["version"] == 1 and kind in ("model", "chunk"):
        _add_brightness(header)
    if header["version"] == 1 and kind == "checkpoint":
        header["behaviour"] = None


def _add_brightness(node: Json) -> None:
    """In version 1, a stored fit didn't say how bright its training pictures were."""
    match node:
        case {"dict": [["recipe", "deep" | "shallow"], *_] as pairs} if isinstance(pairs, list):
            pairs.append(["brightness", None])
        case dict() | list():
            for inner in node.values() if isinstance(node, dict) else node:
                _add_brightness(inner)
