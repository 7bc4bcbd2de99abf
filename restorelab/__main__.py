"""The `restorelab` command's entry point, which joins the independent `cli` and `ui` packages."""

from typing import Annotated

from typer import Option

from restorelab import console
from restorelab.cli.main import app


@app.command("app")
def serve_app(
    host: Annotated[str | None, Option(help="The address to listen on. Default: loopback.")] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: 7860 or the next free port.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", help="Also serve this model directory or Hub id. Repeatable."),
    ] = None,
) -> None:
    """Serve the page and the web API."""
    from restorelab.ui import launch

    launch(host, port, model or ())


def main(arguments: list[str] | None = None) -> None:
    """Run the command with `arguments`, which default to the process's."""
    console.run(app, arguments)


if __name__ == "__main__":
    main()
