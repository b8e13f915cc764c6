"""From a user's labels to groups. Libraries disagree on what numbers mean, so we never guess."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np

from rad_jax.core.groups import Groups
from rad_jax.core.settings import refuse_unknown
from rad_jax.detector.encoding import cells
from rad_jax.priors.checking import ANOMALY, NORMAL, UNLABELED

_WORDS = {"normal": NORMAL, "anomaly": ANOMALY, "unlabeled": UNLABELED, "unlabelled": UNLABELED}

_GUESSES = {
    "anomaly": re.compile(r"(not?n?|ab)\W*(normal|ok|legit).*"),
    "unlabeled": re.compile(
        r"[-?]+|maybe|pending|skip|tbd|un(known|checked|clear|sure)|not (sure|checked|known)"
    ),
    "normal": re.compile(r"(.*\W)?(normal|benign|legit\w*|genuine|clean)(\W.*)?|ok|good|no"),
}
"""What a hint takes some labels for. They are never read so unless the user says."""
MAX_GUESSED_LABELS = 50
"""An error's suggested coding lists at most this many values, so that it can be pasted."""

Coding = Mapping[str, object] | None


class UnknownLabelError(ValueError):
    """Labels hold a value with no known meaning."""

    def __init__(self, problem: str, guess: dict[str, object]) -> None:
        super().__init__(problem, guess)
        self.problem, self.guess = problem, guess

    def __str__(self) -> str:
        return self.explained(f"labels={self.guess}")

    def explained(self, guess: str) -> str:
        """The message, with the guess in a form that the user can paste."""
        return f"{self.problem} Say what each means. Check this guess, and paste it: {guess}"


class NotBinaryError(ValueError, AttributeError):
    """scikit-learn asked for classes that the labels aren't. `hasattr` takes this for a no."""

    def __str__(self) -> str:
        return (
            "scikit-learn's own scorers and wrappers would misread these labels, as predict gives "
            "True for an anomaly. Use scoring=rad.partial_auroc, or write anomalies as 1 and other "
            "rows as 0, with labels={'anomaly': 1, 'normal': 0} or {'anomaly': 1, 'unlabeled': 0}."
        )


def _key(label: object) -> str:
    text = cells.text(label).casefold()
    return {"true": "1", "false": "0"}.get(text, text)


def parse(labels: object, coding: Coding = None, rows: int | None = None) -> np.ndarray:
    """Each label's group, as NORMAL, ANOMALY or UNLABELED."""
    meanings = _WORDS | {"": UNLABELED} | _meanings(coding)
    if isinstance(labels, Groups):
        masks = np.stack(labels.checked(len(next(m for m in labels if m is not None))))
        labels = np.array(["unlabeled", *Groups._fields])[np.arange(1, 4) @ masks]
    values = np.asarray(labels.tolist() if np.ma.isMA(labels) else labels, object)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError(
            f"y should be a 1d array with a label a row, but has shape {values.shape}."
        )
    if rows is not None and len(values) != rows:
        raise ValueError(f"There are {len(values)} labels, but {rows} rows. Give one label a row.")
    codes, distinct = cells.distinct(values)
    groups = np.array([meanings.get(_key(value), -1) for value in distinct], np.int8)[codes]
    if (groups < 0).any():
        raise _unknown(Counter(values[groups < 0].tolist()), coding or {}, groups)
    return groups


def are_binary(labels: object, groups: np.ndarray) -> bool:
    """Whether anomalies are written as 1 or True, and all other rows as 0 or False."""
    if isinstance(labels, Groups):
        return False
    codes, distinct = cells.distinct(np.asarray(labels, object).ravel())
    keys = np.array([_key(value) for value in distinct], object)[codes]
    is_typed = not any(isinstance(value, str) for value in distinct)
    return is_typed and bool((keys == np.where(groups == ANOMALY, "1", "0")).all())


def _meanings(coding: Coding) -> dict[str, int]:
    if not isinstance(coding, Mapping | None):
        raise TypeError(f"labels must be a dict such as {{'anomaly': 1}}, but is {coding!r}.")
    meanings: dict[str, int] = {}
    for name, given in (coding or {}).items():
        refuse_unknown("group in labels", [name], _WORDS)
        for value in _listed(given):
            if meanings.setdefault(_key(value), _WORDS[name]) != _WORDS[name]:
                raise ValueError(f"labels puts {value!r} in two groups. Put it in only one.")
    return meanings


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple | set | np.ndarray) else [given]


def _guessed(label: object) -> str:
    return next(
        (name for name, words in _GUESSES.items() if words.fullmatch(_key(label))), "anomaly"
    )


def _unknown(
    counts: Counter[Hashable], coding: Mapping[str, object], groups: np.ndarray
) -> Exception:
    common = counts.most_common(6)
    found = ", ".join(f"{value!r} ({count:,} rows)" for value, count in common)
    found += f" and {len(counts) - 6:,} more values" if len(counts) > 6 else ""
    values, guess = [value for value, _ in counts.most_common(MAX_GUESSED_LABELS)], dict(coding)
    are_codes = all(map(cells.is_number, values))
    is_the_other_class = len(values) + (groups == ANOMALY).any() == 2
    has_normal = (groups == NORMAL).any() or "normal" in map(_guessed, values)
    if has_normal or not (are_codes or is_the_other_class):
        # Several words are kinds of anomaly, such as the names of attacks, unless they say not.
        for value in values:
            name = _guessed(value)
            guess[name] = [*_listed(guess[name]), value] if name in guess else value
    else:  # The commonest value is likely the normal one, or with three codes, the pool.
        if len(values) + (groups == ANOMALY).any() == 3 and not (groups == UNLABELED).any():
            guess["unlabeled"] = values.pop(0)
        if len(values) > 1 or (groups == ANOMALY).any():
            guess["normal"] = values.pop(0)
        if values := [*_listed(guess.get("anomaly", [])), *values]:
            guess["anomaly"] = values if len(values) > 1 else values[0]
        guess = {name: guess[name] for name in ("anomaly", "unlabeled", "normal") if name in guess}
    problem = (
        f"Unknown label type: besides 'normal', 'anomaly' and blanks, the labels hold {found}."
    )
    return UnknownLabelError(problem, guess)
