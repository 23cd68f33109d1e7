"""A bar or line chart of figures with their intervals."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from driftbench_core.text import single_line

from ..scoring.intervals import Figure

_LEVEL_LABELS = 7  # more names than this would overlap
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # many venues reject the default, Type 3
    "svg.hashsalt": "0",
}


class Colour(StrEnum):
    """Colours from Okabe and Ito's palette, which holds up under colour blindness."""

    REAL = "#0072b2"
    FAKE = "#e69f00"
    ATTACKED = "#d55e00"
    CLEAN = "#009e73"
    REMAINING = REAL
    NEUTRAL = "#667080"


class Series(NamedTuple):
    label: str
    colour: Colour = Colour.NEUTRAL


@dataclass(frozen=True)
class Chart:
    name: str  # of its files; the table with its numbers has the same
    title: str
    ticks: list[str]
    series: dict[Series, list[Figure | None]]
    axis: str = "Percent"
    lines: bool = False
    is_score: bool = False
    chance: float | None = None  # a dashed line, in percent
    x_values: dict[Series, list[float]] | None = None  # of each series, in percent, for a chart without ticks

    def draw(self, file_format: str, footer: str = "") -> bytes:
        with drawing((5.6, 3.1)) as canvas:
            axes = canvas.add_subplot()
            count, scale = len(self.series), 1 if self.is_score else 100
            for number, (series, figures) in enumerate(self.series.items()):
                value, low, high = scale * np.array([figure or [np.nan] * 3 for figure in figures]).T
                positions = np.arange(len(self.ticks)) + (number - (count - 1) / 2) * (
                    0.06 if self.lines else 0.8 / count
                )
                positions = np.array(self.x_values[series]) if self.x_values else positions
                style, spread = {"color": series.colour.value, "label": series.label}, [value - low, high - value]
                if self.lines:
                    axes.errorbar(positions, value, spread, fmt="o-", elinewidth=0.7, markersize=4, **style)
                else:
                    whiskers = {"elinewidth": 0.7, "ecolor": "#333"}
                    axes.bar(positions, value, 0.74 / count, yerr=spread, error_kw=whiskers, **style)
            if self.chance is not None:
                axes.axhline(self.chance, color="#333", linestyle="--", linewidth=0.8)
            if self.x_values:
                axes.plot([0, 100], [0, 100], color="#333", linestyle="--", linewidth=0.8)
            else:
                crowded = not self.lines and len(self.ticks) > _LEVEL_LABELS
                slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
                labels = [single_line(tick) for tick in self.ticks] if crowded else self.ticks
                axes.set_xticks(range(len(labels)), labels, **slant)
            axes.set(
                ylim=(0, 5.1 if self.is_score else 103),
                xlim=(0, 100) if self.x_values else (-0.5, len(self.ticks) - 0.5),
                ylabel=self.axis,
                axisbelow=True,
            )
            axes.grid(axis="y", color="#e3e7ec")
            axes.set_title(self.title, loc="left", fontweight="bold", pad=22)
            axes.legend(
                loc="lower left", bbox_to_anchor=(0, 1), ncols=count, frameon=False, borderpad=0, borderaxespad=0.3
            )
            if footer:
                canvas.supxlabel(single_line(footer)[:110], fontsize=7, color="#555")
            return encode(canvas, file_format)


@contextmanager
def drawing(size: tuple[float, float]) -> Iterator[Any]:
    """Open an empty figure in our style. The size is in inches."""
    import matplotlib  # late, since every run prints its tables and few draw their charts
    from matplotlib.figure import Figure as Canvas

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # a system's name may be in any script
        yield Canvas(figsize=size, layout="constrained")


def encode(canvas: Any, file_format: str) -> bytes:
    canvas.savefig(buffer := io.BytesIO(), format=file_format, dpi=150)
    return buffer.getvalue()
