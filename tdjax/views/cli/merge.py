"""`tdjax merge`."""

from typing import Annotated

import typer

import tdjax
from tdjax.views.cli import options as o
from tdjax.views.cli.table import TableFile
from tdjax.views.cli.tail import print_tails


def merge(
    context: typer.Context,
    files: Annotated[
        list[str], typer.Argument(help="Results with different --first-run, or rare tails.")
    ],
    out: Annotated[str | None, o.option("The file to write.", metavar="FILE")] = None,
    overwrite: o.Overwrite = False,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """Join different runs of one experiment and print their quantiles, or join rare tails."""
    from tdjax.results.description import LEVELS
    from tdjax.views.cli.reports.result import print_result, write_result

    table_file = TableFile.of(context.params)
    result = tdjax.merge(files, out, overwrite)
    if not isinstance(result, tdjax.Result):
        print_tails(result, json, {})
        table_file.write(result)
        return
    print_result(out or files[0], result, LEVELS, json)
    write_result(table_file, result, LEVELS)
