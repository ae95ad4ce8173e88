"""The `skinns` command. Anything heavy is imported inside the command that needs it."""

import atexit
import errno
import gc
import sys
from typing import Annotated

import typer

from skinns_cli.cli import price, stages, tools
from skinns_cli.common.errors import UserError

app = typer.Typer(
    help="Structured-Knowledge-Informed Neural Networks on rolling windows of index options. "
    "Start with: skinns run --config demo.yaml",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    stages.run,
    stages.ingest,
    stages.train_surrogate,
    stages.roll,
    stages.evaluate,
    stages.report,
    stages.fit,
    stages.surface,
    price.price,
    stages.status,
    tools.models,
    tools.settings,
    tools.simulate,
    stages.portfolio,
):
    # Without its own short help, a command's line in the list is cut off.
    app.command(short_help=command.__doc__)(command)
app.command(hidden=True)(stages.prepare)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"skinns {metadata.version('skinns')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # The collector would otherwise walk torch's many objects during its import and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = " Finished work is kept: free some space and run again." if full else ""
        sys.exit(f"Error: {error}.{remedy}")
