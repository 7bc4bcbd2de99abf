"""The commands' arguments. Each command imports its modules lazily, to keep `--help` fast."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from restorelab import console
from restorelab.settings import FileFormat, Settings

app = console.create_app("Restore noisy, rainy, hazy, blurred and dark photos with MTAIR or DASL.")
figures_app = Typer(help="Draw the papers' figures as PNG, SVG and CSV.", no_args_is_help=True)
app.add_typer(figures_app, name="figures")

Amount = Annotated[str, Option(metavar="AMOUNT", help="auto, on, off, or 0 to 2, where 1 is on.")]
OutputDirectory = Annotated[Path, Option("--output", "-o", help="The output directory.")]


@app.command("restore")
def restore_photos(
    inputs: Annotated[list[Path], Argument(help="Photos, or directories of them.", readable=False)],
    output_directory: OutputDirectory = Path("restored"),
    model: Annotated[
        str, Option("--model", "-m", help="mtair, dasl, a model directory or a Hub id.")
    ] = "mtair",
    noise: Amount = "auto",
    rain: Amount = "auto",
    haze: Amount = "auto",
    blur: Amount = "auto",
    low_light: Amount = "auto",
    strength: Annotated[float, Option(help="From 0 (no change) to 1.")] = 1.0,
    file_format: Annotated[FileFormat, Option("--format", help="The output format.")] = "png",
    keep_location: Annotated[
        bool, Option("--keep-location", help="Keep the GPS position, place names and keywords.")
    ] = False,
    thumbnail: Annotated[bool, Option("--thumbnail", help="Embed an EXIF thumbnail.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing results.")] = False,
    series: Annotated[
        bool, Option("--series", help="Give frames of one scene the same tone correction.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each photo's plan, and write nothing.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object for each photo.")] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write a page that shows each photo before and after."),
    ] = None,
) -> None:
    """Restore photos at full size. Run it again to resume an interrupted batch."""
    settings = Settings(
        noise=noise, rain=rain, haze=haze, blur=blur, low_light=low_light, strength=strength
    )

    from restorelab.photo.worker import POOL

    POOL.start()  # The decoding worker starts up during the imports below.

    from restorelab.batch.file_batch import FileBatch
    from restorelab.cli.restore import check_report_path, run_with_progress, write_batch_report
    from restorelab.models.files import ModelPaths
    from restorelab.photo import SaveOptions

    save_options = SaveOptions(keep_location, thumbnail)
    batch = FileBatch(
        output_directory,
        ModelPaths(model),
        settings,
        file_format,
        save_options,
        overwrite=overwrite,
        dry_run=dry_run,
        is_series=series,
        compares=report is not None,
    )
    if report:
        check_report_path(report, batch, inputs)
    run_with_progress(batch, inputs, as_json)
    if report:
        write_batch_report(batch, report)
    raise Exit(1 if batch.count_outcomes("failed") else 0)


@app.command("analyse")
def analyse_swaps(
    degraded: Annotated[
        Path, Argument(help="A degraded photo, a directory of them, or a data set of pairs.")
    ],
    reference: Annotated[
        Path | None,
        Argument(help="The clean photo, or a directory of them. Omit it for a data set."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    output_directory: Annotated[
        Path | None, Option("--output", "-o", help="Write plots and CSV to this directory.")
    ] = None,
) -> None:
    """Swap singular values and vectors, and Fourier amplitude and phase, and score each swap."""
    from restorelab.cli.analyse import analyse_paths, format_report

    report = analyse_paths(degraded, reference, output_directory)
    print(json.dumps(report, indent=2) if as_json else format_report(report))


@figures_app.command("swaps")
def draw_swaps(
    sets: Annotated[list[Path], Argument(help="A data set of pairs for each degradation.")],
    output_directory: OutputDirectory = Path("figures"),
) -> None:
    """DASL's Fig. 2: which degradations affect the singular values, and which the vectors."""
    from restorelab.cli.figures import write_swap_figure

    write_swap_figure(sets, output_directory)


@figures_app.command("ranks")
def draw_ranks(
    photo: Path,
    rank: Annotated[list[int] | None, Option(help="Repeatable. Default: 2, 8 and 32.")] = None,
    output_directory: OutputDirectory = Path("figures"),
) -> None:
    """DASL's Fig. 5: a photo reconstructed from its first SVD and FFT components."""
    from restorelab.cli.figures import write_rank_figure

    write_rank_figure(photo, rank or (2, 8, 32), output_directory)


@figures_app.command("prompts")
def draw_prompts(
    photos: Annotated[Path, Argument(help="A photo or a directory.")],
    model: Annotated[str, Option("--model", "-m", help="An MTAIR model.")] = "mtair",
    output_directory: OutputDirectory = Path("figures"),
) -> None:
    """MTAIR's prompt weights."""
    from restorelab.cli.figures import write_prompt_figure

    write_prompt_figure(photos, model, output_directory)
