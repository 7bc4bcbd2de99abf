import pytest

from restorelab.presets import PRESETS
from tests.training.support import CPU, have_equal_weights, make_tiny_recipe
from train.engine import loop
from train.engine.run import TrainState
from train.errors import TrainingError
from train.recipe_files import RECIPE_DIRECTORY, read_recipe, read_table

EXPERIMENTS = [
    (preset, variant)
    for preset in PRESETS
    for variant in (None, *read_table(RECIPE_DIRECTORY / f"{preset}.toml").get("variants", ()))
]


@pytest.mark.parametrize(("preset", "variant"), EXPERIMENTS)
def test_every_experiment_takes_a_step(preset, variant, data_root, tmp_path):
    variants = [variant] if variant else []
    recipe = make_tiny_recipe(preset, steps=2, variants=variants)
    assert not variant or read_recipe(preset, variants=variants) != read_recipe(preset)
    state = TrainState.start(recipe, CPU)
    loop.train_model(state, data_root, tmp_path / "run")
    assert (state.stats.steps, state.stats.skipped_steps) == (2, 0)
    assert not have_equal_weights(
        state.network.requires_grad_(False), TrainState.start(recipe, CPU).network
    )
    assert read_recipe(str(tmp_path / "run/recipe.toml")) == recipe


@pytest.mark.parametrize(
    ("preset", "variant"), [e for e in EXPERIMENTS if e[1] and e[1].startswith(("no-", "plain"))]
)
def test_an_ablation_has_fewer_parameters(preset, variant):
    full_count, ablated_count = (
        sum(
            p.numel()
            for p in TrainState.start(
                make_tiny_recipe(preset, variants=v), CPU
            ).network.parameters()
        )
        for v in ([], [variant])
    )
    assert ablated_count < full_count


@pytest.mark.parametrize("baseline", ["mprnet", "dgunet", "airnet"])
def test_dasl_adds_equation_10_to_the_baselines_own_loss(baseline):
    plain, dasl = (read_recipe(prefix + baseline).loss for prefix in ("", "dasl-"))
    assert plain.orthogonality == plain.decomposition == 0
    assert dasl == plain.model_copy(update={"orthogonality": 1e-4, "decomposition": 0.1})


def test_a_recipe_can_extend_another_but_not_itself(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "dasl"\nsteps = 7\nmix.rain = 0')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\nseed = 3')
    recipe = read_recipe(str(tmp_path / "mine.toml"))
    assert (recipe.preset, recipe.steps, recipe.minutes, recipe.seed) == ("dasl", 7, None, 3)
    assert "rain" not in recipe.mix
    (tmp_path / "base.toml").write_text('extends = "mine.toml"')
    with pytest.raises(TrainingError, match="extends itself"):
        read_recipe(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("name", ["DASL", "missing.toml", "."])
def test_an_unknown_recipe_is_reported_with_the_choices(name, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(f'extends = "{name}"')
    for argument in (name, str(path)):
        with pytest.raises(TrainingError, match=f"Unknown recipe '{name}'.* dasl, .* mtair, "):
            read_recipe(argument)


def test_an_unknown_variant_is_reported_with_the_choices():
    with pytest.raises(TrainingError, match=r"no variant 'noscan'.*no-scan"):
        read_recipe("mtair", variants=["noscan"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimiser.rat=1", "optimiser.rat"),
        ("architecture.width=8", "'width'"),
        ('architecture.without=["scna"]', "'scna'"),
        ("mix.rain_pairs=1", "train.rain_pairs names no directory"),
        ("loss.contrastive=1", "AirNet only"),
        ('teacher={model="mtair", new=["fog"]}', "'fog', which is in no task"),
        ("mix.snow=1", "'snow'"),
        ("steps=5", "either steps or minutes"),
        ("format_version=2", "format_version"),
        ("preset=dasl", "not TOML"),
        ("stages=[{start=0.5, batch=1, patch=16}]", "increase from 0"),
    ],
)
def test_recipe_errors_name_their_cause(override, message):
    with pytest.raises(TrainingError, match=message):
        read_recipe("mtair", [override])


def test_a_recipe_saved_on_windows_is_the_same_recipe(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        (RECIPE_DIRECTORY / "dasl.toml").read_text("utf-8"), "utf-8-sig", newline="\r\n"
    )
    assert read_recipe(str(path)) == read_recipe("dasl")


def test_ringing_removal_requires_steering_and_deconvolved_examples():
    assert read_recipe("dasl").network_config.inference.mends_ringing
    assert not read_recipe(
        "dasl", ["architecture.steered=false"]
    ).network_config.inference.mends_ringing
    without_ringing = [
        f'mix."{task}"=0' for task in read_recipe("dasl").mix if "deconvolved" in task
    ]
    assert not read_recipe("dasl", without_ringing).network_config.inference.mends_ringing
