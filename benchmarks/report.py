"""The rows as a table and a chart."""

import html
import math
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
HEADER = "| Work | RTT | Ours | Fastest peer | Floor | Target | Measured | Met |\n|---|--:|--:|---|--:|---|---|---|"

INTERFACES = "library", "facade", "CLI", "MCP"
GROWTH_HEADER = "| Usual size | Library | Facade | CLI | MCP | Worst growth | Met |\n|---|--:|--:|--:|--:|--:|---|"
PROFILE_HEADER = "| Work | Elapsed | Client | sshd | Helper | The work |\n|---|--:|--:|--:|--:|--:|"


def _figure(value):
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def line(row):
    verdict = {True: "yes", False: "beyond the floor" if row.beyond_floor else "**no**", None: ""}[row.met]
    if row.cpu:
        cells = row.work, *(" / ".join(map(_figure, pair)) for pair in row.cpu)
    elif row.sizes:
        times = (" / ".join(map(_figure, row.sizes.get(interface, ()))) for interface in INTERFACES)
        cells = row.work, *times, row.measured, verdict
    else:
        peer = f"{row.peer}, {_figure(row.theirs)} {row.unit}" if row.peer else ""
        ours, floor = f"{_figure(row.ours)} {row.unit}", _figure(row.floor) if row.floor and not row.rtt_ms else ""
        cells = row.work, row.rtt_ms, ours, peer, floor, row.target, row.measured, verdict
    return f"| {' | '.join(map(str, cells))} |"


def chart(rows):
    """Bars on a logarithmic scale: how many times better than the fastest peer, at 0 and 40 ms."""
    colours = {0: "#2f6fb3", 40: "#e08a1e"}
    works = {}
    for row in rows:
        if row.peer and row.rtt_ms in colours:
            works.setdefault(row.work.replace("`", ""), []).append(row)
    level, scale, step = 400, 70, 26
    height = 60 + step * len(works)
    parts = [f'<rect width="820" height="{height}" fill="white"/>']
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        x = level + scale * math.log2(ratio)
        parts.append(f'<path d="M{x:.0f} 44V{height - 6}" stroke="{"#333" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x:.0f}" y="38" text-anchor="middle">{ratio}x</text>')
    legend = " and ".join(
        f'<tspan fill="{colour}" font-weight="bold">{rtt} ms</tspan>' for rtt, colour in colours.items()
    )
    parts.append(
        f'<text x="10" y="18">Speed against the fastest peer in the same run, at {legend} of round trip</text>'
    )
    for index, (work, group) in enumerate(works.items()):
        top = 50 + step * index
        parts.append(f'<text x="10" y="{top + 14}">{html.escape(work)}</text>')
        for row in group:
            width = scale * math.log2(min(max(row.ratio, 0.4), 60))
            place = f'x="{level + min(width, 0):.0f}" y="{top + 10 * bool(row.rtt_ms)}"'
            parts.append(f'<rect {place} width="{max(abs(width), 1):.0f}" height="9" fill="{colours[row.rtt_ms]}"/>')
    attributes = f'viewBox="0 0 820 {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *parts, "</svg>\n"])


def write_docs(rows):
    (DOCS / "performance.svg").write_text(chart(rows))
    page = DOCS / "performance.md"
    text = page.read_text()
    tables = {}
    for row in rows:
        name = "profile" if row.cpu else "growth" if row.sizes else f"{row.rtt_ms} ms"
        tables.setdefault(name, [{"profile": PROFILE_HEADER, "growth": GROWTH_HEADER}.get(name, HEADER)]).append(
            line(row)
        )
    for name, lines in tables.items():
        table = "\n".join([*lines, ""])
        before, rest = text.split(f"<!-- {name} -->\n")
        text = f"{before}<!-- {name} -->\n{table}{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text)
