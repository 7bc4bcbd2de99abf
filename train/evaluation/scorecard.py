"""Aggregates scores, and formats a scorecard's tables and files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from restorelab.atomic import write_bytes_atomic
from restorelab.models.files import ModelPaths
from restorelab.tables import format_csv
from train.errors import TrainingError
from train.evaluation.metrics import QUALITY
from train.evaluation.test_sets import TEST_SETS

Scores = dict[str, dict[str, float]]  # By column, then by score name.
INPUT = "input"
WITHOUT_SCENE = "{}, no scene stage"
CLASSIFICATION_SCORES = ("diagnosed", "found", "top bar", "shake undone")


@dataclass(eq=False)
class SampleResult:
    name: str
    scores: Scores
    crops: dict[str, bytes] = field(default_factory=dict)  # PNGs by column, for the worst samples.


Evaluation = dict[str, list[SampleResult]]  # By test set.


def average_scores(evaluation: Evaluation) -> dict[str, Scores]:
    """Return the scorecard: each test set's mean scores, and its sample count as `images`.

    A score whose key starts with `max_` has its maximum in place of its mean.
    """

    def aggregate(key: str, values: list[float]) -> float:
        return round(max(values) if key.startswith("max_") else fmean(values), 4)

    return {
        set_name: {
            column: {"images": len(results)}
            | {key: aggregate(key, [r.scores[column][key] for r in results]) for key in keys}
            for column, keys in results[0].scores.items()
        }
        for set_name, results in evaluation.items()
    }


def format_sample_csv(evaluation: Evaluation) -> bytes:
    rows = [
        {"set": set_name, "image": result.name, "method": column}
        | {key: float(value) for key, value in values.items()}
        for set_name, results in evaluation.items()
        for result in results
        for column, values in result.scores.items()
    ]
    header = [*dict.fromkeys(key for row in rows for key in row)]
    return format_csv(header, ([row.get(key, "") for key in header] for row in rows))


def _format_title(set_name: str, scores: Scores) -> str:
    title = TEST_SETS[set_name].title if set_name in TEST_SETS else set_name
    return f"{title} ({scores[INPUT]['images']})"


def format_quality_table(scorecard: Mapping[str, Scores]) -> str:
    rows = {}
    for set_name, scores in scorecard.items():
        metric = TEST_SETS[set_name].metric if set_name in TEST_SETS else QUALITY
        cells = {column: metric.template.format(**values) for column, values in scores.items()}
        for column in list(cells):
            without_scene = cells.pop(WITHOUT_SCENE.format(column), None)
            if without_scene and without_scene != cells[column]:
                cells[column] += f" (no scene stage: {without_scene})"
        rows[_format_title(set_name, scores)] = cells
    return _format_table("PSNR / SSIM", rows)


def format_classification_table(scorecard: Mapping[str, Scores]) -> str:
    rows = {
        _format_title(set_name, scores): {
            f"{column}, {key}": f"{fraction:.0%}"
            for column, values in scores.items()
            for key, fraction in values.items()
            if key.startswith(CLASSIFICATION_SCORES)
        }
        for set_name, scores in scorecard.items()
    }
    return _format_table("Classification", {title: cells for title, cells in rows.items() if cells})


def format_luma_table(scorecard: Mapping[str, Scores]) -> str:
    rows = {
        _format_title(set_name, scores): {
            column: "{psnr_y:.2f} / {ssim_y:.3f}".format(**values)
            for column, values in scores.items()
        }
        for set_name, scores in scorecard.items()
        if "psnr_y" in scores[INPUT]
    }
    return _format_table("PSNR / SSIM of Y", rows)


def format_markdown(scorecard: Mapping[str, Scores]) -> str:
    formatters = (format_quality_table, format_luma_table, format_classification_table)
    return "\n".join(filter(None, (formatter(scorecard) for formatter in formatters)))


def _format_table(heading: str, rows: Mapping[str, Mapping[str, str]]) -> str:
    if not rows:
        return ""
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    lines = [[heading, *columns], ["---"] * (len(columns) + 1)]
    lines += [
        [title, *(cells.get(column, "") for column in columns)] for title, cells in rows.items()
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_scorecard(
    scorecard: Mapping[str, Scores], models: Mapping[str, ModelPaths], directory: Path
) -> None:
    """Write scorecard.md, and scorecard.json with the checksums of `models`."""
    checksums = {name: model.checksums for name, model in models.items()}
    json_text = json.dumps({"checksums": checksums, "scores": scorecard}, indent=1) + "\n"
    write_bytes_atomic(directory / "scorecard.json", json_text.encode())
    write_bytes_atomic(directory / "scorecard.md", format_markdown(scorecard).encode())


def read_model_scores(model: ModelPaths, path: Path) -> dict[str, Scores]:
    """Return the columns of the scorecard.json at `path` whose checksums are those of `model`."""
    try:
        document = json.loads(path.read_bytes())
        name = next(n for n, sums in document["checksums"].items() if sums == [*model.checksums])
        columns = {INPUT: INPUT, "restored": name, "no scene stage": WITHOUT_SCENE.format(name)}
        return {
            set_name: {title: scores[key] for title, key in columns.items() if key in scores}
            for set_name, scores in document["scores"].items()
            if name in scores
        }
    except StopIteration:
        raise TrainingError(f"{path} does not score these weights; evaluate them again.") from None
    except (ValueError, LookupError, TypeError) as error:
        raise TrainingError(f"{path} is not a scorecard.json.") from error
