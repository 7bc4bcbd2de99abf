"""The diagnosis: what a plan found, and which stage does what about it."""

import math
from collections.abc import Iterable

from restorelab.inference.deconvolution.kernel import compute_kernel_spread
from restorelab.inference.plan import DetailPlan, RestorationPlan, TonePlan
from restorelab.models.attribution import SHAKE_TITLE
from restorelab.names import DETAIL_DEGRADATIONS

MIN_HINT_SCORE = 0.4
MIN_REPORTED_AMOUNT = 0.01
MAX_BORDERLINE_AMOUNT = 0.5


def summarize_plan(plan: RestorationPlan) -> str:
    """Return the diagnosis that the user is shown."""
    sentences = [
        _describe_findings(plan),
        _describe_tone(plan.tone),
        _describe_shake(plan),
        _describe_detail(plan.detail),
        *_describe_settings(plan),
        *plan.notes,
    ]
    return " ".join(filter(None, sentences))


def join_words(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _describe_findings(plan: RestorationPlan) -> str:
    found = (f"{name} ({min(plan.scores[name], 0.99):.0%} likely)" for name in plan.found)
    return f"Found {join_words(found) or 'no clear noise, rain, haze, blur or low light'}."


def _describe_tone(tone: TonePlan) -> str:
    if tone.correction is None or max(tone.amounts.values()) < MIN_REPORTED_AMOUNT:
        return ""
    effects = []
    if tone.amounts["low light"] and tone.shadow_gain > 1.05:
        effects.append(f"brightened the shadows {tone.shadow_gain:.1f} times")
    if tone.amounts["haze"] and tone.contrast_gain > 1.01:
        effects.append(f"raised the contrast by {tone.contrast_gain - 1:.0%}")
    return f"{tone.title} {join_words(effects) or 'changed the tone a little'}."


def _describe_shake(plan: RestorationPlan) -> str:
    shake = plan.shake
    if shake.kernel is not None:
        # A uniform path is √12 standard deviations long.
        length = math.sqrt(12) * compute_kernel_spread(shake.kernel)[1] * shake.factor
        clean_up = f" {plan.detail.title} cleaned up after it." if shake.removes_ringing else ""
        return f"{SHAKE_TITLE} undid a camera movement of about {length:.0f} px.{clean_up}"
    if shake.too_noisy and plan.amounts.get("blur"):
        return "Any camera shake was left, because the noise hides its path."
    if shake.rejection_reason:
        return f"What may be camera shake was left, because {shake.rejection_reason}."
    return ""


def _describe_detail(detail: DetailPlan) -> str:
    if not detail.amounts:
        return f"{detail.title} worked on the detail as it saw fit."
    names = join_words(
        f"{name} (at 1/{detail.factors[name]} size)" if name in detail.factors else name
        for name in DETAIL_DEGRADATIONS
        if detail.amounts[name]
    )
    return f"{detail.title} worked on the {names}." if names else ""


def _describe_settings(plan: RestorationPlan) -> Iterable[str]:
    overrides = plan.settings.amount_overrides
    for name in plan.amounts:
        if (amount := overrides.get(name)) is not None:
            state = {0.0: "turned off", 1.0: "forced on"}.get(amount, f"set to {amount:g}")
            yield f"The correction for {name} was {state}."
        elif name in plan.found and 0 < plan.amounts[name] < MAX_BORDERLINE_AMOUNT:
            applied = max(plan.amounts[name], MIN_REPORTED_AMOUNT)
            yield (
                f"The {name} is borderline, so only {applied:.0%} of its correction was applied; "
                "it can be forced on."
            )
        elif (score := plan.scores[name]) > MIN_HINT_SCORE and name not in plan.found:
            yield f"There may be {name} ({score:.0%}); its correction can be forced on."
    if plan.settings.strength < 1:
        yield f"The change was applied at {plan.settings.strength:.0%} strength."
