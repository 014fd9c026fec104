"""Line charts that share an axis, as one SVG file. A plotting library would double the install."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 240, 64, 24, 34, 30
_TITLE, _FOOT = 34, 20
_COLOURS = ("#1d62c9", "#b85200", "#238045", "#8850c4")
_MOST_TICKS = 18

Rule = tuple[str, float] | None
Scale = Callable[[float], float]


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


def svg(title: str, x_name: str, xs: Sequence[float], charts: Sequence[Chart], mark: Rule) -> bytes:
    def across(x: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * (x - xs[0]) / ((xs[-1] - xs[0]) or 1)

    height = _TITLE + _HEIGHT * len(charts) + _FOOT
    parts = [_text(12, 24, title, 'font-size="15" font-weight="bold"')]
    for place, chart in enumerate(charts):
        drawn = "".join(_chart(chart, xs, across, mark))
        parts.append(f'<g transform="translate(0 {_TITLE + place * _HEIGHT})">{drawn}</g>')
    parts.append(_text(_WIDTH / 2, height - 10, x_name, 'text-anchor="middle"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        f'font-family="sans-serif" font-size="12" role="img"><title>{escape(title)}</title>'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>\n'
    ).encode()


def _chart(chart: Chart, xs: Sequence[float], across: Scale, mark: Rule) -> Iterator[str]:
    heights = [y or 0 for line in chart.lines for y in (*line.values, *(b[1] for b in line.band))]
    step = _round_step(max([*heights, chart.limit[1] if chart.limit else 0]) / 4)
    floor, right = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT

    def up(y: float) -> float:
        return floor - (floor - _TOP) * y / (4 * step)

    yield _text(_LEFT, 22, chart.title, 'font-weight="bold"')
    for y in (step * tick for tick in range(5)):
        yield _path([(_LEFT, up(y)), (right, up(y))], 'stroke="#dde1e8"')
        yield _text(_LEFT - 8, up(y) + 4, f"{y:,.10g}", 'text-anchor="end"')
    for x in xs[:: math.ceil(len(xs) / _MOST_TICKS)]:
        yield _text(across(x), floor + 18, f"{x:g}", 'text-anchor="middle"')
    legend_end = float(right)
    for line, colour in reversed(list(zip(chart.lines, _COLOURS, strict=False))):
        edges = [[(across(x), up(y)) for y in b] for x, b in zip(xs, line.band, strict=False)]
        outline = [low for low, _ in edges] + [high for _, high in reversed(edges)]
        yield _path(outline, f'fill="{colour}" opacity="0.15"')
        points = [(across(x), up(y)) for x, y in zip(xs, line.values, strict=True) if y is not None]
        yield _path(points, f'stroke="{colour}" stroke-width="2" fill="none"')
        yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in points)
        yield _text(legend_end, 22, line.name, f'fill="{colour}" text-anchor="end"')
        legend_end -= 7 * len(line.name) + 16
    if chart.limit:
        y = up(chart.limit[1])
        yield _path([(_LEFT, y), (right, y)], 'stroke="#b3261e" stroke-dasharray="5 4"')
        yield _text(_LEFT + 4, y - 5, chart.limit[0], 'fill="#b3261e"')
    if mark:
        x = across(mark[1])
        shift, anchor = (-5, "end") if x > _WIDTH / 2 else (5, "start")
        yield _path([(x, _TOP), (x, floor)], 'stroke="#12703a" stroke-dasharray="5 4"')
        yield _text(x + shift, _TOP + 14, mark[0], f'fill="#12703a" text-anchor="{anchor}"')


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least or 1))
    return next(
        power * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if power * factor >= least
    )


def _path(points: Sequence[tuple[float, float]], style: str) -> str:
    joined = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{joined}" {style}/>' if points else ""


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'
