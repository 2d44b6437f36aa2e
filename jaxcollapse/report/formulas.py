"""TeX in the report's text, as inline SVG: the page needs no script, font or network for it."""

import re
from functools import cache

from markupsafe import Markup, escape
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

_EM = 200  # Units to an em, which is fine enough for whole-number coordinates.
_SCALE = 1.1  # Computer Modern is small beside a browser's text.
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


def typeset(text: str) -> Markup:
    """HTML for text with ``$formulas$``. Punctuation after a formula stays on its line."""
    pieces = re.split(r"\$(.+?)\$([,.;:)]*)", " ".join(str(text).split()))
    html = escape(pieces[0])
    for tex, punctuation, prose in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        html += Markup('<span class="formula">{}{}</span>{}').format(_svg(tex), punctuation, prose)
    return html


@cache
def _svg(tex: str) -> Markup:
    font = FontProperties(size=_EM, math_fontfamily="cm")
    # Mathtext spaces a star as it would a product.
    path = TextPath((0, 0), "$" + tex.replace("^*", r"^{\!*}\!") + "$", prop=font)
    outline = "".join(
        _COMMANDS[code]
        + " ".join(f"{number:z.0f}" for number in (points.reshape(-1, 2) * (1, -1)).flat)
        if code != Path.CLOSEPOLY
        else "Z"
        for points, code in path.iter_segments(simplify=False)
    )
    points = path.vertices[path.codes != Path.CLOSEPOLY]
    (_, bottom), (right, top) = points.min(axis=0) - 8, points.max(axis=0) + 8
    em = _SCALE / _EM
    return Markup(
        '<svg role="img" aria-label="{}" viewBox="0 {:.0f} {:.0f} {:.0f}" '
        'style="width:{:.3f}em;vertical-align:{:.3f}em"><path d="{}"/></svg>'
    ).format(tex, -top, right, top - bottom, right * em, bottom * em, outline)
