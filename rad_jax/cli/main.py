"""The `rad-jax` command. Each subcommand imports its own work, so that `--help` is instant."""

import contextlib
import enum
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Mark(enum.StrEnum):
    """A decimal mark."""

    POINT = "."
    COMMA = ","


class Strategy(enum.StrEnum):
    """A way to pick rows for review."""

    DOUBTFUL = "doubtful"
    TOP = "top"
    RANDOM = "random"


def _option(text: str, metavar: str) -> object:
    return typer.Option(help=text, metavar=metavar, show_default=False)


Table = Annotated[
    Path,
    typer.Argument(
        help="A .csv, .csv.gz, .xlsx or .parquet file with a header, or - for standard input."
    ),
]
Decimal = Annotated[
    Mark | None,
    _option("The decimal mark, where a number such as 1,234 leaves it in doubt.", ".|,"),
]
Encoding = Annotated[str, typer.Option(help="A CSV's text encoding, such as cp1252 or utf-16.")]
Sheet = Annotated[str | None, _option("A workbook's sheet, if several hold such a table.", "NAME")]

_OPTION_NAMES = {
    **{
        name: f"--{name.replace('_', '-')}"
        for name in ("false_alarm_rate", "alert_budget", "cost_ratio", "anomaly_share")
    },
    "ignore=": "--ignore",
    "categories=": "--category",
    "numbers=": "--number",
    "decimal='.' or decimal=','.": "--decimal . or --decimal ,",
}
"""How the command line spells the settings that the Detector's messages name."""


@app.callback()
def main() -> None:
    """Semi-supervised anomaly detection by risk estimators."""


@app.command()
def fit(
    table: Table,
    label: Annotated[str, _option("The column of labels. Blank means unlabeled.", "COLUMN")],
    model: Annotated[Path, _option("Where to save the detector.", "FILE")],
    anomaly: Annotated[
        list[str] | None, _option("A label that means the same as 'anomaly'.", "VALUE")
    ] = None,
    normal: Annotated[
        list[str] | None, _option("A label that means the same as 'normal'.", "VALUE")
    ] = None,
    unlabeled: Annotated[
        list[str] | None, _option("A label that means the same as a blank.", "VALUE")
    ] = None,
    ignore: Annotated[list[str] | None, _option("A column not to learn from.", "COLUMN")] = None,
    category: Annotated[
        list[str] | None, _option("A column of codes, even if they look like numbers.", "COLUMN")
    ] = None,
    number: Annotated[
        list[str] | None,
        _option("A measurement, even if it looks like a counter or a time.", "COLUMN"),
    ] = None,
    group: Annotated[
        str | None,
        _option("A column, such as the customer, whose rows must share a fold.", "COLUMN"),
    ] = None,
    suggest: Annotated[
        Path | None, _option("Write the rows most worth checking next to this new file.", "FILE")
    ] = None,
    suggest_count: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many rows to suggest.")
    ] = 50,
    strategy: Annotated[
        Strategy, typer.Option(help="How to pick the rows to suggest.")
    ] = Strategy.DOUBTFUL,
    checked: Annotated[
        list[Path] | None, _option("A file from --suggest, with its labels filled in.", "FILE")
    ] = None,
    compare: Annotated[
        Path | None, _option("An earlier model, to show how the alerts have changed.", "FILE")
    ] = None,
    false_alarm_rate: Annotated[
        float | None, _option("Flag at most this share of normal rows, such as 0.01.", "SHARE")
    ] = None,
    alert_budget: Annotated[
        float | None, _option("Flag at most this share of all rows.", "SHARE")
    ] = None,
    cost_ratio: Annotated[
        float | None, _option("Flag where it pays, if a missed anomaly costs N false alarms.", "N")
    ] = None,
    anomaly_share: Annotated[
        float | None, _option("The share of anomalies in the rows to score, if known.", "SHARE")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the fit.")] = 0,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Fit a detector to a partly labeled table, save it, and print how well it does.

    By default it flags about as many rows as it expects anomalies. Options that name a label,
    --ignore, --category, --number and --checked can be repeated. For example:

    \b
      rad-jax fit claims.csv --label fraud --anomaly yes --normal no --model claims.rad
    """
    coding = {"anomaly": anomaly, "normal": normal, "unlabeled": unlabeled}
    with _working():
        from rad_jax.cli import commands
        from rad_jax.cli.table_files import Source
        from rad_jax.detector.estimator import Detector

        detector = Detector(
            labels={name: values for name, values in coding.items() if values} or None,
            false_alarm_rate=false_alarm_rate,
            alert_budget=alert_budget,
            cost_ratio=cost_ratio,
            anomaly_share=anomaly_share,
            ignore=ignore,
            categories=category,
            numbers=number,
            random_state=seed,
        )
        source = Source(table, decimal and decimal.value, encoding, sheet)
        loop = commands.Review(checked or [], compare, suggest, suggest_count, strategy.value)
        report = commands.fit(detector, source, label, group, model, loop)
    _print(_with_option_names(report))


@app.command()
def score(
    model: Annotated[Path, typer.Argument(help="What `rad-jax fit` saved.")],
    table: Table,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .csv, .csv.gz, .xlsx or .parquet file. By default, CSV is printed.",
        ),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Score a table of any length.

    Its rows come back in order, with three more columns: anomaly_score (high means anomalous),
    anomaly_probability and alert. For example:

    \b
      rad-jax score claims.rad new.csv -o scored.csv
    """
    with _working():
        from rad_jax.cli import commands
        from rad_jax.cli.table_files import Source

        source = Source(table, decimal and decimal.value, encoding, sheet)
        report = commands.score(model, source, None if output == Path("-") else output)
    _print(report, err=True)


@app.command()
def demo(
    plot: Annotated[
        Path, typer.Option(dir_okay=False, help="Where to save the figure: .png, .pdf or .svg.")
    ] = Path("rad_jax_demo.png"),
    seeds: Annotated[int, typer.Option(min=2, max=100_000, help="Splits per setting.")] = 30,
) -> None:
    """Sweep losses and penalties on scikit-learn's digits, print the table and save a plot."""
    if plot.suffix.lower() not in (".png", ".pdf", ".svg") or not plot.parent.is_dir():
        message = "give a .png, .pdf or .svg file in a folder that exists."
        raise typer.BadParameter(message, param_hint="--plot")
    with _working():
        from rad_jax.cli.demo import run

        run(plot, seeds)


@app.command()
def check() -> None:
    """Run each kind of fit on this machine's device, and compare it with float64 NumPy.

    It takes about a minute, prints the errors, times and versions, and fails if an error is large.
    """
    from rad_jax import device_check

    if not device_check.check():  # With no compilation cache, so that the times are a first run's.
        raise typer.Exit(1)


@contextlib.contextmanager
def _working() -> Iterator[None]:
    """Turn on the compilation cache, and show any error or warning as one line."""
    from rad_jax.core.status import FitError
    from rad_jax.runtime.caching import enable_compilation_cache

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _report("Warning", message)
        try:
            enable_compilation_cache()
        except OSError as error:
            _report("Warning", f"There will be no compilation cache. {error}")
        try:
            yield
        except BrokenPipeError:  # As after `| head`, which Typer ends quietly.
            raise
        except (FitError, LookupError, OSError, ValueError) as error:
            _report("Error", error)
            raise typer.Exit(1) from error


def _report(kind: str, problem: BaseException | str) -> None:
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}."
    text = re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(problem))
    _print(f"{kind}: {_with_option_names(text)}", err=True)


def _with_option_names(text: str) -> str:
    pattern = "|".join(map(re.escape, _OPTION_NAMES))
    return re.sub(rf"(?<![\w'])({pattern})(?!\w)", lambda found: _OPTION_NAMES[found[1]], text)


def _print(text: str, err: bool = False) -> None:
    """As UTF-8 whatever the terminal's encoding, in which a column's name might not fit."""
    typer.echo(text.encode(errors="backslashreplace"), err=err)
