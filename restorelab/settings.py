"""The user's options for a restoration."""

from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from restorelab.errors import SettingError
from restorelab.names import DEGRADATIONS

Switch = Literal["auto", "on", "off"]
AmountOption = Switch | float  # An amount from 0 ("off") to 2, where 1 is "on".
FileFormat = Literal["png", "jpeg", "tiff"]
SUFFIXES: dict[str, str] = {"png": ".png", "jpeg": ".jpg", "tiff": ".tif"}
MAX_AMOUNT = 2


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Validated options. An invalid value raises `SettingError`.

    Each degradation takes "auto", "on", "off", or an amount in 0..2 as a number or a numeric
    string, and is stored as "auto" or a float. `strength`, in 0..1, blends input and result.
    """

    noise: AmountOption | str = "auto"
    rain: AmountOption | str = "auto"
    haze: AmountOption | str = "auto"
    blur: AmountOption | str = "auto"
    low_light: AmountOption | str = "auto"
    strength: float = 1.0

    def __post_init__(self) -> None:
        for option in map(get_option_name, DEGRADATIONS):
            object.__setattr__(self, option, _parse_amount(option, getattr(self, option)))
        if not isinstance(self.strength, Real) or not 0 <= self.strength <= 1:
            raise SettingError(f"strength must be between 0 and 1, not {self.strength!r}.")

    @property
    def amount_overrides(self) -> dict[str, float]:
        """The amounts that are not "auto", by degradation."""
        values = {name: getattr(self, get_option_name(name)) for name in DEGRADATIONS}
        return {name: value for name, value in values.items() if value != "auto"}


def get_option_name(degradation: str) -> str:
    """Return the `Settings` field for a degradation, such as `low_light` for "low light"."""
    return degradation.replace(" ", "_")


def _parse_amount(option: str, value: object) -> AmountOption:
    if isinstance(value, str | Real) and not isinstance(value, bool):
        if value == "auto":
            return "auto"
        with suppress(ValueError):
            if 0 <= (amount := float({"on": 1, "off": 0}.get(str(value), value))) <= MAX_AMOUNT:
                return amount
    raise SettingError(
        f"{option} must be auto, on, off or an amount from 0 to {MAX_AMOUNT}, not {value!r}."
    )
