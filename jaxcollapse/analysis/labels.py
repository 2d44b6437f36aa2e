"""Labels as plain text, as Matplotlib's mathtext and as LaTeX.

A result's labels are plain Unicode, such as "variance, E‖Yₜ − μ‖²", which a terminal can show.
Journal fonts lack many of those glyphs, so figures and LaTeX tables get each formula in math mode.
All else is escaped: no label can inject markup.
"""

import itertools
import re
import unicodedata
from typing import Any

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "phi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Psi Omega"
)
_OTHERS = (
    "leq geq neq approx times cdot pm infty to in ldots Vert langle rangle int sum partial nabla"
)
_COMMANDS = {
    **dict(zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΠΣΦΨΩ", _GREEK.split())),
    **dict(zip("≤≥≠≈×·±∞→∈…‖⟨⟩∫∑∂∇", _OTHERS.split())),  # noqa: RUF001
    "ε": "varepsilon",
}
_MATH = {symbol: rf"\{name}{{}}" for symbol, name in _COMMANDS.items()}
_MATH |= {"−": "-", "ŵ": r"\hat{w}", "√": r"\sqrt{\,}", "*": r"{}^{\!*}{}"}
_SUB, _SUPER = "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₕᵢⱼₖₗₘₙₚₛₜₓ", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿᵗᵏᵀ"
_POWER = rf"(?<=[A-Za-z0-9])\^\([-+−/.,αA-Za-z0-9]+\)(?![{_SUB + _SUPER}])"
_ROOT = r"√(\([^()]+\)|[A-Za-z0-9α])"
_PIECE = re.compile(f"{_POWER}|{_ROOT}|[{_SUB}{_SUPER}]+|[A-Za-z]{{2,}}|.")
_TERM = re.compile(rf"({_POWER}|[-+=<>/|()\[\],.A-Za-z0-9{''.join(_MATH)}{_SUB}{_SUPER}])+")
_WORD = re.compile(rf"\(?([A-Za-z][-A-Za-z]+|a|[^\W\d{_SUB}{_SUPER}]{{3,}})\)?[,.]?")
_SYMBOLS = "".join(_MATH).replace("*", "") + _SUB + _SUPER
_STRAY = re.compile(rf"(?<![\\Ͱ-Ͽ])[{_SYMBOLS}]+(?![Ͱ-Ͽ])")  # In a word, unless that is Greek.
_FRACTION = re.compile(r"(?!.*[A-Za-z]{2})(?=.*[A-Za-z]).+/.+")  # Such as 1/t, but not km/h.
_TEX = {
    **{symbol: "\\" + symbol for symbol in "#$%&_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # Or the \\ before a row would take them.
    **{symbol: f"${symbol}$" for symbol in "<>|"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
}


def plain(value: Any) -> str:
    """A field's value as text, with floats to six digits."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def typeset(text: str, latex: bool = False) -> str:
    r"""A label as mathtext or LaTeX. A formula is a run of terms with a symbol or a fraction.

    Example:
        >>> print(typeset("cost in $, E‖Yₜ‖²"))
        cost in \$, $E\Vert{}Y_{t}\Vert{}^{2}$
    """
    pieces = []
    for is_formula, words in itertools.groupby(text.split(" "), _is_term):
        piece = " ".join(words)
        if is_formula and (not piece.isascii() or _FRACTION.fullmatch(piece)):
            pieces.append(_formula(piece))
        elif latex:
            pieces.append("".join(map(_latex_character, piece)))
        else:
            pieces.append(_STRAY.sub(lambda run: _formula(run[0]), piece.replace("$", r"\$")))
    return " ".join(pieces)


def symbol(name: str, latex: bool = False) -> str:
    """A field's name, typeset: ``alpha`` and ``n`` are mathematical symbols."""
    letter = {name: letter for letter, name in _COMMANDS.items() if letter.isalpha()}
    name = (letter | {"epsilon": "ε"}).get(name, name)
    return f"${name}$" if re.fullmatch("[A-Za-z]", name) else typeset(name, latex)


def _is_term(word: str) -> bool:
    return bool(_TERM.fullmatch(word)) and not _WORD.fullmatch(word)


def _latex_character(character: str) -> str:
    if not character.isascii() and _TERM.fullmatch(character):
        return _formula(character)
    return " " if character.isspace() else _TEX.get(character, character)


def _formula(text: str) -> str:
    """The result has no spaces, so that wrapping a long label cannot cut it."""

    def translate(match: re.Match) -> str:
        piece = match[0]
        if piece[0] in _SUB + _SUPER:
            scripts = {"_": _SUB, "^": _SUPER}
            kept = {mark: "".join(c for c in piece if c in own) for mark, own in scripts.items()}
            marked = "".join(f"{mark}{{{script}}}" for mark, script in kept.items() if script)
            return unicodedata.normalize("NFKC", marked).replace("−", "-")
        if piece[0] == "^":
            return f"^{{{_PIECE.sub(translate, piece[2:-1])}}}"
        if match[1]:
            return rf"\sqrt{{{_PIECE.sub(translate, match[1].strip('()'))}}}"
        if len(piece) > 1:
            return rf"\mathrm{{{piece}}}"
        return r"\," if piece == " " else _MATH.get(piece, piece)

    text = re.sub(" ?([-+=<>−≤≥≠≈±→∈,]) ?", r"\1", text)  # Math mode spaces these itself.
    return f"${_PIECE.sub(translate, text)}$"
