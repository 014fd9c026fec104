"""Line charts that share an axis, as one SVG file. A plotting library would double the install."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from otelvoice.analysis._views.templating import FOLDER, render

Rule = tuple[str, float] | None  # a dashed line: its label, and where it lies


@dataclass(frozen=True)
class Line:
    name: str
    values: Sequence[float | None]
    band: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    limit: Rule = None

    @property
    def step(self) -> float:
        """A round distance between grid lines, of which four cover every value."""
        values = [y or 0 for line in self.lines for y in (*line.values, *(b[1] for b in line.band))]
        least = max([*values, self.limit[1] if self.limit else 0]) / 4
        power = 10.0 ** math.floor(math.log10(least or 1))
        return next(power * k for k in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if power * k >= least)


def svg(title: str, x_name: str, xs: Sequence[float], charts: Sequence[Chart], mark: Rule) -> bytes:
    return render(FOLDER / "chart.svg", title=title, x_name=x_name, xs=xs, charts=charts, mark=mark)
