"""A table as a booktabs `tabular`, to be `\\input` into a paper's own float."""

import re
from collections.abc import Iterable

from faultstream.offline.study.output.tables import DisplayTable

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a row's `\\`, a bare bracket or star would be read as its argument.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_MINUS = re.compile(r"(?<![\w.])-(?=\d)")


def latex(table: DisplayTable) -> str:
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        f"% {_escape(table.title)}. Needs \\usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(table.headings),
        r"\midrule",
        *map(_line, table.cells),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    r"""
    >>> print(_escape("deep_svdd: -0.5 ±5%"))
    deep\_svdd: $-$0.5 $\pm$5\%
    """
    return _MINUS.sub("$-$", _CONTROLS.sub(" ", text).translate(_ESCAPES))
