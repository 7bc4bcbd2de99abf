from dataclasses import replace

from restorelab.inference.planning import create_plan
from restorelab.inference.summary import summarize_plan
from restorelab.models.files import resolve_models
from restorelab.photo import Photo
from restorelab.settings import Settings
from tests.support import make_small_photo


def test_a_score_just_above_its_threshold_is_reported_as_borderline():
    settings = Settings(haze=0.002, low_light="off")
    plan = create_plan(Photo(make_small_photo()), resolve_models([])["mtair"], settings)
    assert plan.tone.correction is not None
    diagnosis = summarize_plan(replace(plan, settings=Settings(), found=("haze",)))
    assert "The haze is borderline, so only 1% of its correction was applied" in diagnosis
    assert "scene stage" not in diagnosis
