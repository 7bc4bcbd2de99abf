"""The README of a model repository: what the weights are, how they score, and their terms."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torch import nn

from restorelab.models.attribution import SHAKE_TITLE, get_stage_title
from restorelab.models.dinov2_weights import REPOSITORY
from restorelab.models.files import CONFIG_FILE, ModelPaths
from restorelab.models.storage import load_networks
from train.data.manifest import ManifestEntry, read_training_entries
from train.data.sources import read_sources
from train.engine.run import STATS_FILE
from train.evaluation.scorecard import Scores, format_quality_table

CARD = """\
---
license: other
license_name: terms-of-the-training-data
pipeline_tag: image-to-image
tags: [image-restoration, {backbone}]
---

# {name}

Weights for Restoration Lab's `{backbone}` network.

| Stage | Removes | Parameters |
|---|---|---|
{stages}

```sh
restorelab restore photo.jpg --model {repository}
```

## Scores

{scores}

## Training

{runs}

## Data and terms

The weights inherit the terms of the photos that they were trained on.

{data}
{classifiers}"""


def render_model_card(
    model: ModelPaths, repository: str, scores: Mapping[str, Scores] | None
) -> str:
    directories = {"Scene stage": model.scene, "Detail stage": model.network}
    method = "RGB PSNR in dB and SSIM, from `python -m train evaluate`."
    return CARD.format(
        name=repository.split("/")[-1],
        repository=repository,
        backbone=load_networks(model)[0].config.backbone,
        stages="\n".join(_format_stage_rows(model)),
        scores=f"{method}\n\n{format_quality_table(scores)}" if scores else "Not scored.",
        runs="\n\n".join(
            f"{stage}:\n\n{_format_runs(directory / STATS_FILE)}"
            for stage, directory in directories.items()
        ),
        data=_format_data_table(read_training_entries(directories.values())),
        classifiers=_describe_classifiers(model),
    )


def _describe_classifiers(model: ModelPaths) -> str:
    """Name the public sources of the fitted classifiers' photos, and credit DINOv2."""
    documents = (json.loads((d / CONFIG_FILE).read_bytes()) for d in (model.scene, model.network))
    directories = {
        name
        for document in documents
        for name in document.get("classifier_report", {}).get("directories", ())
    }
    if not directories:
        return ""
    lines = [
        f"- {source.name}: {source.terms}"
        for source in read_sources()
        if source.name in directories
        or any(Path(files.folder).name in directories for files in source.files)
    ]
    text = "\n".join(["", "The classifiers were fitted to photos from:", "", *lines, ""])
    classifier = load_networks(model)[1].classifier
    if classifier and classifier.joint:
        text += (
            f"\nHaze and low light are classified with the help of `{REPOSITORY}` (Apache-2.0; "
            "Oquab et al. 2023), which is from neither paper and is downloaded separately.\n"
        )
    return text


def _format_stage_rows(model: ModelPaths) -> Iterator[str]:
    network, scene = load_networks(model)
    stages: dict[str, tuple[nn.Module, str]] = {"detail": (network, "Whatever it was trained on")}
    if "scene" in network.inference_config.pipeline:
        stages = {"scene": (scene, "Haze, low light"), "detail": (network, "Noise, rain, blur")}
    for stage, (module, degradations) in stages.items():
        millions = sum(parameter.numel() for parameter in module.parameters()) / 1e6
        yield f"| {get_stage_title(stage, module)} | {degradations} | {millions:.1f}M |"
        if stage == "scene" and network.inference_config.shake:
            yield f"| {SHAKE_TITLE} | Camera shake | None |"


def _format_runs(path: Path) -> str:
    if not path.exists():
        return "Not recorded."
    last = json.loads(path.read_text("utf-8"))
    return "\n".join(
        f"- {run['steps']:,} steps in {run['seconds'] / 60:.0f} minutes, on {run['hardware']}"
        for run in (*last["earlier_runs"], last)
    )


def _format_data_table(entries: Sequence[ManifestEntry]) -> str:
    """List counts only, since the names of a user'source files and directories are private."""
    if not entries:
        return "Not recorded."
    sources = {f"train/{source.name}": source for source in read_sources()}
    # A packed copy differs only in its suffix, and is counted once.
    photos = {Path(entry.path).with_suffix("") for entry in entries}
    counts = Counter("/".join(photo.parts[:2]) for photo in photos)
    rows = [
        f"| {source.name} | {counts.pop(key)} | {source.terms} |"
        for key, source in sources.items()
        if key in counts
    ]
    if rendered := counts.pop("train/rendered", 0) + counts.pop("train/night-skies", 0):
        rows.append(f"| rendered | {rendered} | Drawn by this project |")
    rows += [f"| Other photos | {counts.total()} | Not recorded |"] if counts else []
    return "\n".join(["| Set | Files | Terms and credit |", "|---|---|---|", *rows])
