"""The readers of earlier formats. Each turns a file's contents into those of today's version."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import TypeAlias, cast

import numpy as np

from rad_jax.models.variables import Path, Variables

Json: TypeAlias = "dict[str, Json] | list[Json] | str | float | None"
Arrays = Mapping[str, np.ndarray]


def upgrade(kind: str, header: dict[str, Json], arrays: Arrays) -> tuple[dict[str, Json], Arrays]:
    """The header and the arrays of a file of this kind, brought up to date. It edits `header`."""
    added: dict[str, np.ndarray] = {}
    if header["version"] == 1 and kind in ("model", "chunk"):
        _add_brightness(header)
    if header["version"] == 1 and kind == "model" and header["holds"] == "detector":
        added = _add_detector_state(header, arrays)
    if header["version"] == 1 and kind == "checkpoint":
        header["behaviour"] = None
    if header["version"] in (1, 2) and kind in ("model", "chunk"):
        _generalise_networks(header)
    return header, ChainMap(added, cast(MutableMapping[str, np.ndarray], arrays))


def earlier_arguments(given: Mapping[str, object]) -> list[dict[str, object]]:
    """A deep recipe's arguments, as checkpoints before version 3 may have identified them.

    Every risk then had a loss and a prior, used or not, and Deep SAD's `eta` could be unset.
    """
    padded = {"loss": "logistic", "anomaly_prior": 0.2, **given}
    return [padded, *([padded | {"eta": None}] if given.get("eta") == 1 else [])]


def with_paths(start: Variables, params: Iterable[Path], state: Iterable[Path]) -> Variables:
    """Before version 3, the `start` of a user's own module was a list of all its arrays. Only the
    module itself can say what their paths are."""
    if not isinstance(start.params, list):
        return start
    return start._replace(
        params=dict(zip(params, start.params, strict=True)),
        state=dict(zip(state, start.state, strict=True)),
    )


def _generalise_networks(header: Json) -> None:
    """Before version 3, the only head was Deep SAD's centre, and scoring needed only the model."""
    for node in _nodes(header):
        match node:
            case {"class": "Variables", "fields": dict(fields)}:
                fields["head"] = fields.pop("centre")
            case {"class": "Absent", "fields": dict(fields)}:
                fields["is_needed_to_score"] = fields["setting"] == "model"


def _nodes(node: Json) -> Iterator[Json]:
    """A node, and all that are within it."""
    yield node
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _nodes(inner)


def _add_brightness(header: Json) -> None:
    """In version 1, a stored fit didn't say how bright its training pictures were."""
    for node in _nodes(header):
        match node:
            case {"dict": [["recipe", "deep" | "shallow"], *_] as pairs} if isinstance(pairs, list):
                pairs.append(["brightness", None])


def _add_detector_state(header: Json, arrays: Arrays) -> dict[str, np.ndarray]:
    """In version 1, a detector knew no ranges, matched text exactly, and took its checked
    rows for a fair sample of their classes. It keeps to that, so its scores stay the same."""
    stored: dict[str, np.ndarray] = {}
    share = 0.0
    for node in _nodes(header):
        match node:
            case {"class": "Encoder", "fields": dict(fields)}:
                fields["constant"] = {"array": "constant"}
            case {"class": "Categories", "fields": dict(fields)}:
                fields["matches_loosely"] = False
            case {"class": "Words", "fields": dict(fields)}:
                fields["composes_accents"] = False
            case {"class": "Calibration", "fields": {"share": float(found)}}:
                share = found
            case ["groups_" | "held_out_scores_" as name, {"array": str(place)}]:
                stored[str(name)] = arrays[place]
            case {"dict": [["encoder_", _], *_] as pairs} if isinstance(pairs, list):
                pairs += [["novelty_", None], ["profile_", None], ["has_binary_labels_", False]]
                pairs += [["ignored_", {"tuple": []}], ["giveaways_", []]]
                pairs += [["stands_for_", {"array": "stands_for"}]]
    groups, chances = stored["groups_"], (1 + np.tanh(stored["held_out_scores_"] / 2)) / 2
    each = len(groups) * np.array([1 - share, share, 0]) / np.bincount(groups, minlength=3).clip(1)
    return {
        "constant": np.zeros(0, int),
        "stands_for": np.where(groups == 2, chances, each[groups]),
    }
