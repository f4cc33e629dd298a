#!/usr/bin/env python3
"""Draws the ratios in the tables of docs/performance.md: chart.py [PAGE PICTURE].

Each table that has columns headed "ratio" becomes a panel, with a bar for each of them in each row.
"""

import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH = 880
MARGIN = 16
LABELS_END = 370
X_OF_ONE = 470
DECADE = 90
LEAST, MOST = -1, 4  # powers of ten; a bar beyond them is cut off
BAR = 12
COLOURS = ["#2a6fb0", "#e08a1e", "#3d9970", "#8a63b8"]
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


@dataclass(frozen=True)
class Panel:
    title: str
    series: list[str]
    rows: list[tuple[str, list[str]]]


def value_of(ratio: str) -> float:
    if re.fullmatch("10[⁰¹²³⁴⁵⁶⁷⁸⁹]+", ratio):
        return math.pow(10, int(ratio[2:].translate(SUPERSCRIPTS)))
    if not re.fullmatch(r"[0-9][0-9,]*(\.[0-9]+)?", ratio) or not re.search("[1-9]", ratio):
        sys.exit(f'chart.py: the ratio "{ratio}" is not a positive number')
    return float(ratio.replace(",", ""))


def cells_of(line: str) -> list[str]:
    return [cell.strip().replace("`", "") for cell in line.strip()[1:-1].split("|")]


def read_panels(page: str) -> list[Panel]:
    panels = []
    heading = ""
    for block in re.split(r"\n\n+", page.strip()):
        if block.startswith("#"):
            heading = block.lstrip("# ").replace("`", "")
        if not block.startswith("|"):
            continue
        header, _, *rows = map(cells_of, block.splitlines())
        columns = [column for column, name in enumerate(header) if name == "ratio"]
        ratios = [(row[0], [row[column] for column in columns]) for row in rows]
        if columns:
            panels.append(Panel(f"{heading}: {header[0]}" if header[0] else heading,
                                [header[column - 1] for column in columns],
                                [row for row in ratios if any(row[1])]))
    return panels


def x_of(power: float) -> float:
    return round(X_OF_ONE + DECADE * min(max(power, LEAST), MOST), 1)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{style and " " + style}>{escape(words)}</text>'


def draw_bar(ratio: str, colour: str, y: int) -> list[str]:
    power = math.log10(value_of(ratio))
    left, right = sorted([X_OF_ONE, x_of(power)])
    return [f'<rect class="bar" x="{left:g}" y="{y}" width="{max(right - left, 1):g}" '
            f'height="{BAR - 1}" fill="{colour}"/>',
            text(right + 5, y + BAR - 2, ratio if power <= MOST else f"… {ratio}", 'font-size="11"')]


def draw_panel(panel: Panel, top: int) -> tuple[list[str], int]:
    """Its shapes, and where it ends."""
    shapes = [text(MARGIN, top, panel.title, 'font-weight="bold"')]
    if len(panel.series) > 1:
        for index, (name, colour) in enumerate(zip(panel.series, COLOURS)):
            shapes.append(text(X_OF_ONE + 130 * index, top, f"■ {name}", f'fill="{colour}"'))
    height = BAR * len(panel.series) + 6
    first = top + 10
    end = first + height * len(panel.rows)
    for power in range(LEAST, MOST + 1):
        shapes.append(f'<path d="M{x_of(power):g} {first}V{end}" '
                      f'stroke="{"#ddd" if power else "#444"}"/>')
        shapes.append(text(x_of(power), end + 14, f"{10 ** power:,g}",
                           'text-anchor="middle" font-size="11" fill="#666"'))
    for index, (label, ratios) in enumerate(panel.rows):
        y = first + height * index
        shapes.append(text(LABELS_END, y + height / 2 + 4, label, 'text-anchor="end"'))
        for place, (ratio, colour) in enumerate(zip(ratios, COLOURS)):
            shapes += draw_bar(ratio, colour, y + 3 + BAR * place) if ratio else []
    return shapes, end + 14


def draw(panels: list[Panel]) -> str:
    shapes = [text(MARGIN, 26, "Farside's speed as a multiple of the peer's, on a logarithmic scale",
                   'font-size="15"')]
    end = 26
    for panel in panels:
        more, end = draw_panel(panel, end + 32)
        shapes += more
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{end + MARGIN}" '
        f'viewBox="0 0 {WIDTH} {end + MARGIN}" font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def main(arguments: list[str]) -> None:
    if len(arguments) not in (0, 2):
        sys.exit(__doc__)
    page, picture = map(Path, arguments or [f"{DOCS}/performance.md", f"{DOCS}/performance.svg"])
    panels = read_panels(page.read_text(encoding="utf-8"))
    if not panels:
        sys.exit(f'chart.py: no table in {page} has a column headed "ratio"')
    picture.write_text(draw(panels), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
