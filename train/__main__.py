"""`python -m train`: the pipeline that produces the bundled weights."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from restorelab import console
from restorelab.names import BUNDLED_MODELS

app = console.create_app("Get the data, train the models, score them and publish them.")
DataRoot = Annotated[Path, Option("--data", help="The directory that holds the datasets.")]
DEFAULT_DATA_ROOT = Path("data")
RENDERED = "rendered"


@app.command("data")
def prepare_data(
    names: Annotated[list[str] | None, Argument(help="Sources to get. Default: all.")] = None,
    root: DataRoot = DEFAULT_DATA_ROOT,
    clone: Annotated[
        list[Path] | None, Option(exists=True, help="A local clone to read instead. Repeatable.")
    ] = None,
    pack: Annotated[Path | None, Option(help="Also write a reduced training set here.")] = None,
    megabytes: Annotated[float, Option(min=0.1, help="The size budget for --pack.")] = 48,
    recipe: Annotated[str | None, Option("--for", help="Pack only what this recipe reads.")] = None,
) -> None:
    """Get the training and test sets. Files that are already there are kept."""
    from train.data.brackets import write_fused_pairs
    from train.data.close_ups import write_close_ups
    from train.data.rendering import write_rendered_images
    from train.data.sources import download_source, read_sources

    public = [name for name in names or () if name != RENDERED]
    for source in read_sources(public) if public or not names else ():
        print(f"{source.name}: {download_source(source, root, clone or ())} files. {source.terms}.")
        if source.brackets:
            write_fused_pairs(root / source.files[0].folder, root, source.name)
        if source.close_ups:
            write_close_ups((root / source.files[0].folder).parent, root / "train" / source.name)
    if not names or RENDERED in names:
        print(f"{RENDERED}: {write_rendered_images(root)} files.")
    if pack:
        from train.pack import pack_training_set
        from train.recipe_files import read_recipe

        config = read_recipe(recipe) if recipe else None
        file_count, total_bytes = pack_training_set(root, pack, int(megabytes * 1e6), config)
        print(f"Packed {file_count} files, {total_bytes / 1e6:.1f} MB, into {pack}.")


@app.command("fit")
def fit_model(
    recipe: Annotated[str, Argument(help="A TOML file, or a preset's name such as mtair.")],
    variants: Annotated[
        list[str] | None, Option("--variant", help="Apply this variant of it. Repeatable.")
    ] = None,
    output: Annotated[Path | None, Option(help="Default: runs/<preset>[-<variant>].")] = None,
    root: DataRoot = DEFAULT_DATA_ROOT,
    steps: Annotated[int | None, Option(help="The budget, in place of the recipe's.")] = None,
    minutes: Annotated[float | None, Option(help="The budget, in place of the recipe's.")] = None,
    init: Annotated[str | None, Option(help="Start from this model's weights.")] = None,
    fine_tune: Annotated[
        Path | None, Option(help="Adapt the bundled weights to this directory of photos or pairs.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --output.")] = False,
    teacher: Annotated[
        str | None, Option(help="With --resume: the teacher, if the checkpoint lacks its weights.")
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", help="Change the recipe: optimiser.rate=1e-3.")
    ] = None,
) -> None:
    """Train a model. The output directory is a model that `restorelab restore` can use."""
    import torch

    from restorelab.models.files import CLASSIFIER_FILE, find_model
    from restorelab.models.hardware import describe_scan, get_training_device
    from restorelab.models.storage import save_network
    from train.engine import loop
    from train.engine.distributed import init_distributed
    from train.engine.fine_tuning import adapt_recipe
    from train.engine.resuming import lock_directory
    from train.engine.run import TrainState, contains_model
    from train.errors import TrainingError
    from train.evaluation.fine_tune_report import BEFORE, report_fine_tune
    from train.recipe_files import read_recipe

    variants = [*(["fine-tune"] if fine_tune else []), *(variants or ())]
    config = read_recipe(recipe, overrides or (), steps, minutes, variants)
    output = output or Path("runs", "-".join([config.preset, *variants]))
    if fine_tune:
        config = adapt_recipe(config, fine_tune)
        if not init and not contains_model(output):
            init = config.preset
            if init not in BUNDLED_MODELS:
                raise TrainingError(f"{init} has no bundled weights; name yours with --init.")
    torch.backends.cudnn.benchmark = True
    with (
        init_distributed() as context,
        lock_directory(output) if context.is_main_process else nullcontext(),
    ):
        state = TrainState.open(
            config,
            get_training_device(),
            output,
            resume=resume,
            init=init,
            teacher=teacher,
            has_explicit_budget=bool(steps or minutes),
        )
        context.all_gather(None)  # A barrier: every process reads `output` before it is written.
        if context.is_main_process:
            hardware = f"{context.size} × {state.describe_hardware()}"
            scan = describe_scan(state.device)
            print(f"From step {state.stats.steps}, on {hardware}. {scan}", flush=True)
        if fine_tune and context.is_main_process and not state.stats.steps:
            save_network(state.network, output / BEFORE)
        loop.train_model(state, root, output, context)
        if context.is_main_process:
            print(f"Trained for {state.stats.steps} steps; the model is in {output}.")
            if init and (find_model(init) / CLASSIFIER_FILE).exists():
                print(
                    "The fitted classifier does not suit the new weights, so the network's own "
                    "head decides. `python -m train classifiers` fits a new one."
                )
    if fine_tune and context.is_main_process and (output / BEFORE).is_dir():
        print(report_fine_tune(fine_tune, output))


@app.command("classifiers")
def fit_classifiers(
    directories: Annotated[
        list[Path],
        Argument(exists=True, file_okay=False, help="Model directories, changed in place."),
    ],
    stages: Annotated[
        Literal["scene", "detail", "both"], Option("--stage", help="Whose classifier to fit.")
    ] = "both",
    root: DataRoot = DEFAULT_DATA_ROOT,
    cache: Annotated[Path, Option(help="Keeps the thumbnails, crops and features.")] = Path(
        "runs/classifier-cache"
    ),
    config: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="In place of classifiers.toml.")
    ] = None,
) -> None:
    """Fit a model's classifiers to real photos, on the frozen features of its networks."""
    from restorelab.models.files import ModelPaths
    from train.classifiers.config import DEFAULT_CONFIG, read_classifier_config
    from train.classifiers.fitting import fit_stage_classifier, format_report

    settings = read_classifier_config(config or DEFAULT_CONFIG)
    for directory in directories:
        for stage in ("scene", "detail") if stages == "both" else (stages,):
            report = fit_stage_classifier(ModelPaths(directory), stage, settings, root, cache)
            print(f"{directory}, {stage} stage:\n{format_report(report)}", flush=True)


@app.command("evaluate")
def score_models(
    models: Annotated[
        list[str] | None, Argument(help="Names or directories. Default: bundled.")
    ] = None,
    root: DataRoot = DEFAULT_DATA_ROOT,
    output: Annotated[Path, Option(help="Gets the scorecard, scores.csv and crops.")] = Path(
        "runs"
    ),
    tests: Annotated[
        list[str] | None, Option("--test", help="Only this set, such as cbsd68-25. Repeatable.")
    ] = None,
    pairs: Annotated[
        list[Path] | None, Option(help="Score on this directory of pairs. Repeatable.")
    ] = None,
    scene: Annotated[str | None, Option(help="Use this scene stage's directory.")] = None,
    results: Annotated[
        list[Path] | None,
        Option(exists=True, file_okay=False, help="Another method's results. Repeatable."),
    ] = None,
    luma: Annotated[bool, Option("--luma", help="Also give PSNR and SSIM of Y.")] = False,
    images: Annotated[Path | None, Option(help="Save the inputs and results here.")] = None,
) -> None:
    """Score models, and other methods' results, and write the scorecard."""
    from restorelab.atomic import write_bytes_atomic
    from restorelab.models.files import ModelPaths
    from train.data.manifest import read_training_checksums
    from train.engine.distributed import init_distributed
    from train.evaluation.crops import REFERENCE, render_crops_page
    from train.evaluation.external_results import find_external_results
    from train.evaluation.runner import EvaluationOptions, evaluate_models
    from train.evaluation.scorecard import (
        INPUT,
        average_scores,
        format_markdown,
        format_sample_csv,
        write_scorecard,
    )
    from train.evaluation.test_sets import select_test_sets

    model_paths = {name: ModelPaths(name, scene) for name in models or BUNDLED_MODELS}
    checksums = read_training_checksums(model.network for model in model_paths.values())
    test_sets = select_test_sets(tests or (), pairs or (), checksums)
    external_results = find_external_results(
        results or (), test_sets, [INPUT, REFERENCE, *model_paths]
    )
    output.mkdir(parents=True, exist_ok=True)
    with init_distributed() as context:
        options = EvaluationOptions(external_results, luma, images)
        evaluation = evaluate_models(model_paths, test_sets, root, context, options)
    if context.is_main_process:
        write_scorecard(scorecard := average_scores(evaluation), model_paths, output)
        write_bytes_atomic(output / "scores.csv", format_sample_csv(evaluation))
        write_bytes_atomic(output / "worst.html", render_crops_page(evaluation).encode())
        print(format_markdown(scorecard))


@app.command()
def export(
    model: Annotated[str, Argument(help="mtair, dasl, a model directory or a Hub id.")],
    output: Annotated[Path, Option(dir_okay=False, help="The .onnx file to write.")],
) -> None:
    """Write a model, with its scene stage, as one ONNX file for any height and width."""
    from importlib.util import find_spec

    import restorelab

    if missing := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        raise restorelab.RestoreLabError(
            f"Exporting needs {' and '.join(missing)}: pip install 'restorelab[export]'"
        )
    from train.export.export import export_onnx

    agreement = export_onnx(restorelab.load(model), output)
    print(f"Wrote {output}. In ONNX Runtime it agrees with the model at {agreement:.0f} dB.")


publishing = Typer(help="Upload weights or the app to Hugging Face.", no_args_is_help=True)
app.add_typer(publishing, name="publish")
Repository = Annotated[str, Argument(help="The Hub id, owner/name.")]
Public = Annotated[bool, Option("--public", help="Let everyone see or use it. Default: private.")]
DryRun = Annotated[
    Path | None, Option(help="Write the files to this directory, and upload nothing.")
]


@publishing.command("weights")
def upload_weights(
    model: Annotated[str, Argument(help="mtair, dasl or a model directory.")],
    repository: Repository,
    scorecard: Annotated[
        Path | None, Option(help="The scorecard.json from `evaluate`, for the model card.")
    ] = None,
    public: Public = False,
    dry_run: DryRun = None,
) -> None:
    """Upload a model, with a card of its scores, data and terms."""
    from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
    from train.evaluation.scorecard import read_model_scores
    from train.publishing.contents import write_model
    from train.publishing.publish import publish_model

    paths = ModelPaths(model)
    if model in BUNDLED_MODELS:
        scorecard = scorecard or BUNDLED_DIRECTORY / "scorecard.json"
    scores = read_model_scores(paths, scorecard) if scorecard else None
    write = partial(write_model, model=paths, repository=repository, scores=scores)
    print(publish_model(write, repository, public, dry_run))


@publishing.command("space")
def deploy_space(
    repository: Repository,
    hardware: Annotated[
        Literal["cpu", "zerogpu"] | None,
        Option(help="Default: what it runs on now, or zerogpu for a new Space."),
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", help="Offer this model too. Repeatable.")
    ] = None,
    public: Public = False,
    dry_run: DryRun = None,
) -> None:
    """Deploy the app as a Space."""
    from train.publishing.publish import publish_space

    print(publish_space(repository, models or (), hardware, public, dry_run))


if __name__ == "__main__":
    console.run(app)
