"""Draws the results of `troupe bench serve --output-json` as an SVG bar chart.

Each file is a column and each workload a row. The bars of a row share a scale.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

# The chart has no background, so each colour must show on white and on near-black alike.
TEXT, FIRST_SERVER, OTHER_SERVERS = "#747c86", "#2f81f7", "#98a1ab"
LINE = 20
CHARACTER = 7  # About the width of one.
LONGEST_BAR = 220
AFTER_BAR = 70  # Room for a figure.


@dataclass(frozen=True)
class Bar:
    name: str
    rate: float | None  # None where a round had a fault.
    style: str


@dataclass(frozen=True)
class Column:
    title: str
    rows: dict[str, list[Bar]]


def read_column(argument: str) -> Column:
    title, _, name = argument.partition("=")
    path = Path(name if name and not Path(argument).exists() else argument)
    try:
        report = json.loads(path.read_bytes())
        if (report["format_version"], report["kind"]) != (1, "serve"):
            sys.exit(f"{path} is not from `troupe bench serve`, in format version 1")
        rows = {}
        for workload in report["workloads"]:
            bars = [
                Bar(
                    entry["server"],
                    float(entry["tokens_per_second"]) if entry["valid"] else None,
                    f'fill="{OTHER_SERVERS if place else FIRST_SERVER}"',
                )
                for place, entry in enumerate(workload["results"])
            ]
            if ceiling := workload["ceiling"]:
                outline = f'fill="none" stroke="{TEXT}" stroke-dasharray="3 2"'
                bars.append(Bar("ceiling", float(ceiling["tokens_per_second"]), outline))
            rows[f"{workload['name']}: {workload['counts'].replace('_', ' ')}/s"] = bars
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {error}")
    except (KeyError, TypeError) as error:
        sys.exit(f"{path} is not a report of `troupe bench serve`: {error!r}")
    if not rows:
        sys.exit(f"{path} holds no finished round")
    return Column(path.stem if str(path) == argument or not name else title, rows)


def text(x: float, y: int, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 14}"{style and " " + style}>{escape(content)}</text>'


def draw_bars(bars: list[Bar], left: int, top: int, longest: float) -> Iterator[str]:
    for place, bar in enumerate(bars):
        y = top + place * LINE
        yield text(left - 6, y, bar.name, 'text-anchor="end"')
        if bar.rate is None:
            yield text(left, y, "invalid")
            continue
        width = LONGEST_BAR * bar.rate / longest
        yield f'<rect x="{left}" y="{y + 3}" width="{width:.1f}" height="14" {bar.style}/>'
        yield text(left + width + 6, y, f"{bar.rate:,.{0 if bar.rate >= 100 else 1}f}")


def draw(columns: list[Column]) -> str:
    names = [bar.name for column in columns for bars in column.rows.values() for bar in bars]
    label_width = CHARACTER * max(map(len, names)) + 12
    column_width = label_width + LONGEST_BAR + AFTER_BAR
    lefts = [place * column_width + label_width for place in range(len(columns))]
    parts = []
    y = 0
    if len(columns) > 1:
        for column, left in zip(columns, lefts, strict=True):
            parts.append(text(left, y, column.title, 'font-size="15" font-weight="bold"'))
        y += LINE + 8
    for heading in dict.fromkeys(heading for column in columns for heading in column.rows):
        cells = [column.rows.get(heading, []) for column in columns]
        longest = max(bar.rate or 0 for bars in cells for bar in bars) or 1
        for bars, left in zip(cells, lefts, strict=True):
            if bars:
                parts.append(text(left, y, heading, 'font-weight="bold"'))
                parts.extend(draw_bars(bars, left, y + LINE, longest))
        y += LINE * (1 + max(map(len, cells))) + 12
    width = column_width * len(columns)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
        f'viewBox="0 0 {width} {y}" font-family="system-ui, sans-serif" font-size="13" '
        f'fill="{TEXT}" role="img"><title>Tokens per second; longer is faster</title>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="[TITLE=]FILE")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the SVG file to write")
    options = parser.parse_args()
    chart = draw([read_column(argument) for argument in options.files])
    try:
        options.output.write_text(chart, encoding="utf-8")
    except OSError as error:
        sys.exit(f"cannot write the chart: {error}")


if __name__ == "__main__":
    main()
