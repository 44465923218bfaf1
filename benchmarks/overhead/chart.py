"""Draws Tunery's speed as multiples of Ray Tune's, as SVG."""

import math
from html import escape

LEFT, DECADE, ROW = 350, 110, 26


def draw(ratios: dict[str, float]) -> str:
    """A bar for each ratio, on a log axis from 1."""
    bottom, decades = (
        ROW * len(ratios) + 10,
        math.ceil(math.log10(max(ratios.values()))),
    )
    width, parts = LEFT + DECADE * decades + 70, []
    for decade in range(decades + 1):
        x = LEFT + DECADE * decade
        parts.append(f'<path d="M{x} 6V{bottom}" stroke="#d0d7de"/>')
        parts.append(
            f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**decade:,}×</text>'
        )
    for row, (title, ratio) in enumerate(ratios.items()):
        y, length = 12 + ROW * row, DECADE * math.log10(max(ratio, 1))
        parts.append(
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(title)}</text>'
        )
        parts.append(
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" fill="#2f6feb"/>'
        )
        parts.append(
            f'<text x="{LEFT + length + 6:.0f}" y="{y + 13}">{ratio:,.0f}×</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
