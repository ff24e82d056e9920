"""How a network wants its pixels."""

import math
from dataclasses import dataclass

from crossview.runtime.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    """The network is given (level / 255 - mean) / deviation. The defaults are torchreid's, which are ImageNet's.

    `channels` is "rgb" or "bgr", and `mean` and `deviation` are listed in that order.
    """

    channels: str = "rgb"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", self.channels.strip().lower())
        if self.channels not in ("rgb", "bgr"):
            raise InputError(f"The channel order must be rgb or bgr, not {self.channels!r}.")
        for name in ("mean", "deviation"):
            values = tuple(float(value) for value in getattr(self, name))
            # A larger value is a level from 0 to 255, given by mistake.
            if len(values) != 3 or not all(math.isfinite(value) and 0 <= value <= 1 for value in values):
                raise InputError(f"The {name} must be three numbers from 0 to 1, not {values}. Divide levels by 255.")
            object.__setattr__(self, name, values)
        if min(self.deviation) == 0:
            raise InputError("The deviation must not be 0. Give 1 to leave a channel unscaled.")


TORCHREID = Preprocessing()
#: Levels from 0 to 255, blue first: Intel's networks scale them inside the graph.
INTEL = Preprocessing("bgr", (0, 0, 0), (1 / 255,) * 3)
