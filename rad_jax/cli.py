"""The `rad-jax` command. Each subcommand imports its own work, so that `--help` is instant."""

import contextlib
import enum
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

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


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


Table = Annotated[Path, typer.Argument(help="A CSV file with a header, or a .parquet file.")]
Decimal = Annotated[
    Mark | None,
    _option("A CSV's decimal mark. By default, commas count only in files with semicolons.", ".|,"),
]
Encoding = Annotated[str, typer.Option(help="A CSV's text encoding, such as cp1252 or utf-16.")]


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
    false_alarm_rate: Annotated[
        float | None, _option("Flag at most this share of normal rows, such as 0.01.", "SHARE")
    ] = None,
    alert_budget: Annotated[
        float | None, _option("Flag at most this share of all rows.", "SHARE")
    ] = None,
    cost_ratio: Annotated[
        float | None, _option("How many false alarms a missed anomaly costs. By default, 1.", "N")
    ] = None,
    anomaly_share: Annotated[
        float | None, _option("The share of anomalies in the rows to score, if known.", "SHARE")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the fit.")] = 0,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a detector to a partly labeled table, save it, and print how well it does.

    Options that name a label or a column can be repeated. For example:

    \b
      rad-jax fit claims.csv --label fraud --anomaly yes --normal no --model claims.rad
    """
    coding = {"anomaly": anomaly, "normal": normal, "unlabeled": unlabeled}
    with _working():
        from rad_jax import commands

        summary = commands.fit(
            table,
            label,
            model,
            ignore or [],
            (decimal, encoding),
            labels={group: values for group, values in coding.items() if values} or None,
            false_alarm_rate=false_alarm_rate,
            alert_budget=alert_budget,
            cost_ratio=cost_ratio,
            anomaly_share=anomaly_share,
            random_state=seed,
        )
    typer.echo(f"{summary}\nSaved {model}")


@app.command()
def score(
    model: Annotated[Path, typer.Argument(help="What `rad-jax fit` saved.")],
    table: Table,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv or .parquet file. By default, CSV is printed."),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Score a table of any length.

    Its rows come back in order, with three more columns: anomaly_score (high means anomalous),
    anomaly_probability and alert. For example:

    \b
      rad-jax score claims.rad new.csv -o scored.csv
    """
    with _working():
        from rad_jax import commands

        rows, alerts = commands.score(model, table, output, (decimal, encoding))
    typer.echo(f"Flagged {alerts:,} of {rows:,} rows.", err=True)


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
        from rad_jax.demo import run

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
    from rad_jax.caching import enable_compilation_cache
    from rad_jax.status import FitError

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


def _report(kind: str, problem: Any) -> None:
    if getattr(problem, "filename", None):
        problem = f"{problem.filename}: {problem.strerror}."
    text = re.sub(
        r"\b(false_alarm_rate|alert_budget|cost_ratio|anomaly_share)\b(=?)",
        lambda found: f"--{found[1].replace('_', '-')}{found[2]}",
        re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(problem)),
    )
    typer.echo(f"{kind}: {text}", err=True)
