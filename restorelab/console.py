"""Set-up and error reporting shared by the `restorelab` and `python -m train` commands."""

import sys

import typer

from restorelab.errors import RestoreLabError
from restorelab.process import tune_process


def create_app(description: str) -> typer.Typer:
    """Return a Typer application that calls `tune_process` before any of its commands."""
    app = typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help=description)(tune_process)
    return app


def escape_control_characters(text: str) -> str:
    """Escape the newlines and terminal escape sequences that a file name can contain."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_error(message: str) -> None:
    print(f"Error: {escape_control_characters(message)}", file=sys.stderr)


def run(app: typer.Typer, arguments: list[str] | None = None) -> None:
    """Run `app`. A `RestoreLabError` or an `OSError` prints one line and exits with status 1."""
    try:
        app(arguments)
    except (RestoreLabError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
