"""The `rad-jax` command. Each subcommand imports its own work, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Semi-supervised anomaly detection by risk estimators."""


@app.command()
def demo(
    plot: Annotated[
        Path, typer.Option(dir_okay=False, help="Where to save the figure: .png, .pdf or .svg.")
    ] = Path("rad_jax_demo.png"),
    seeds: Annotated[int, typer.Option(min=2, max=100_000, help="Splits per setting.")] = 30,
) -> None:
    """Sweep losses and a on scikit-learn's digits, print the table and save a plot."""
    if plot.suffix.lower() not in (".png", ".pdf", ".svg") or not plot.parent.is_dir():
        message = "give a .png, .pdf or .svg file in a folder that exists."
        raise typer.BadParameter(message, param_hint="--plot")
    _start_jax()
    from rad_jax.demo import run

    run(plot, seeds)


def _start_jax() -> None:
    from rad_jax.caching import enable_compilation_cache

    try:
        enable_compilation_cache()
    except OSError as error:
        typer.echo(f"Going on with no compilation cache. {error}", err=True)
