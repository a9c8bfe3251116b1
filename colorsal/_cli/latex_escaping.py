"""Escaping of arbitrary text for LaTeX, without requiring a package."""

import re
import unicodedata

from colorsal._cli.terminal import escape_control_characters

_TEX_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
    **{
        symbol: f"{{{symbol}}}" for symbol in "[]*-'"
    },  # braces prevent ligatures and optional arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"$\dagger$",  # the text symbols may be embedded as Type 3 fonts
    "‡": r"$\ddagger$",
}
# Symbols and accents that pdfLaTeX typesets without a package.
_TEX_SYMBOLS = "ßæÆœŒøØłŁ×±°µ†‡§·²³\u2013\u2014\u2018\u2019\u201c\u201d→"
_TEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_TEX_CAPITAL_GREEK = "ΓΔΘΛΞΠΣΦΨΩ"


def escape_latex(text: str) -> str:
    text = "".join(
        map(_escape_character, unicodedata.normalize("NFC", escape_control_characters(text)))
    )
    return re.sub(r"(?<=\w)\{-\}(?=\w)", "-", text)  # a single hyphen needs no braces


def _escape_character(character: str) -> str:
    if character.isascii() or character in _TEX_SYMBOLS:
        return _TEX_ESCAPES.get(character, character)
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(accents) == 1 and accents[0] in _TEX_ACCENTS:
        return f"\\{_TEX_ACCENTS[accents[0]]}{{{base}}}"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek and (
        character in _TEX_CAPITAL_GREEK or ("\u03b1" <= character <= "ω" and character != "\u03bf")
    ):
        word = greek[2].lower().replace("lamda", "lambda")
        return f"$\\{word.title() if character.isupper() else word}$"
    # XeLaTeX and LuaLaTeX typeset characters on which pdfLaTeX fails.
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"
