"""The command line. Its modules import JAX, NumPy and the rest only once a command runs."""

import io
import re
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli.output import printable

COMMANDS = ("run", "inspect", "tail", "compare", "plot", "merge", "bench")

app = typer.Typer(
    help=tdjax.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"{__name__}.{name}"), name))


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    if version:
        print(f"tdjax {tdjax.__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command line. Bad input ends it with status 2 and one message, on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows is cp1252, which has no θ.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _notice
        try:
            app(arguments, prog_name="tdjax")
        except (InputError, OSError) as error:
            print(f"error: {_with_flags(str(error))}", file=sys.stderr)
            sys.exit(2)


def _notice(message: Warning | str, *_: object, **__: object) -> None:
    for line in _with_flags(str(message)).splitlines():
        print(f"note: {printable(line)}", file=sys.stderr)


def _with_flags(message: str) -> str:
    """The message, with advice such as `normalize=True` or `tau=...` spelt as flags."""
    commands = typer.main.get_command(app).commands.values()  # type: ignore[attr-defined]
    flags = {flag for command in commands for each in command.params for flag in each.opts}

    def rewrite(match: re.Match[str]) -> str:
        flag, value = "--" + match[1].replace("_", "-"), match[2].strip('"')
        if flag not in flags:
            return match[0]
        return flag if value in {"True", "..."} else f"{flag} {value}"

    return re.sub(
        r'(?<![\w:(])(?<!\w,)(\w+)=(\.\.\.|"[^"]*"|[\w+-]+(?:\.\w[\w+-]*)?)', rewrite, message
    )
