"""A table for LaTeX, which needs only the package booktabs, and any text as TeX prints it."""

import re
import unicodedata
from decimal import Decimal

from tdjax.views.tables.cells import Cell, Mark, Number, Table
from tdjax.views.text import pieces, printable

GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P P Sigma T Upsilon Phi X Psi Omega"
SIGNS = {"‖": "Vert", "∞": "infty", "≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "×": "times"}
SIGNS |= {"√": "surd", "→": "to", "±": "pm", "·": "cdot", "∈": "in", "ϵ": "epsilon", "ϕ": "phi"}
SIGNS |= {"∑": "sum", "µ": "mu", "\\": "backslash", "~": "sim", "−": "-", "<": "<", ">": ">"}
SIGNS |= {"|": "|", "*": "*"}
SIGNS |= {chr(ord("α") + k): name for k, name in enumerate(GREEK.split())}
SIGNS |= {chr(ord("Α") + k): name for k, name in enumerate(CAPITALS.split())}
ESCAPES = {sign: f"$\\{name}$" if name[1:] else f"${name}$" for sign, name in SIGNS.items()}
ESCAPES |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
ESCAPES |= {"^": r"\^{}", "`": r"\`{}", '"': "''", "[": "{[}", "]": "{]}"}
SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
OPENING = re.compile(r"(?<![^\s(=])''?(?=[^\s',)])")  # a quote before a word, which TeX must turn
EXPONENT = re.compile(r"(?<![\d.])(\d[\d.]*)e([-+]?\d+)")


def written(tables: list[Table], tex: bool = False) -> str:
    return "\\bigskip\n".join(_tabular(table, tex) for table in tables)


def _tabular(table: Table, tex: bool) -> str:
    def line(row: list[Cell]) -> str:
        return " & ".join(_text(cell, tex) for cell in row) + r" \\"

    body, groups = [], max(table.labels - 1, 0)
    for before, row in zip([None, *table.rows], table.rows, strict=False):
        # An outer label stands once, at the top of its group.
        same = next((k for k in range(groups) if not before or before[k] != row[k]), groups)
        body += [r"\addlinespace"] * bool(before and groups and not same)
        body.append(line([[]] * same + row[same:]))
    columns = "l" * table.labels + "r" * (len(table.headers) - table.labels)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.headers), r"\midrule"]
    lines += [*body, r"\bottomrule", r"\end{tabular}\par"]
    if notes := [_text(note, tex).strip() + r"\par" for note in table.notes]:
        lines += [r"\smallskip{\footnotesize", *notes, "}"]
    return "\n".join(lines) + "\n"


def escaped(text: str, tex: bool = False) -> str:
    r"""With `tex`, what stands between dollar signs is left as it is.

    >>> print(escaped("td_λ, 5% of θ₀"))
    td\_$\lambda$, 5\% of $\theta$\textsubscript{0}
    """

    def character(char: str) -> str:
        kind = unicodedata.decomposition(char).partition(" ")[0]
        if kind in SCRIPTS:
            return f"\\{SCRIPTS[kind]}{{{escaped(unicodedata.normalize('NFKC', char))}}}"
        return ESCAPES.get(char, char)

    def words(piece: str) -> str:
        text = re.sub("-(?=-)", "-{}", "".join(map(character, piece)))
        return OPENING.sub(lambda quote: "`" * len(quote[0]), text)

    return "".join(x if is_formula else words(x) for x, is_formula in pieces(text, tex))


def _text(cell: Cell, tex: bool) -> str:
    def part(text: str) -> str:
        if isinstance(text, Mark):
            return rf"\textsuperscript{{{text}}}"
        return f"${formula(text)}$" if isinstance(text, Number) else escaped(printable(text), tex)

    return "".join(map(part, cell))


def formula(number: str) -> str:
    """An estimate and its limits share their power of ten, where the exponents are close."""
    powers = [int(power) for _, power in EXPONENT.findall(number)]
    if (
        EXPONENT.match(number.lstrip("-"))
        and len(powers) > 1
        and all(abs(x - powers[0]) <= 1 for x in powers)
    ):
        power = powers[0]
        number = EXPONENT.sub(lambda x: f"{Decimal(x[0]).scaleb(-power):f}", number)
        number = rf"({number})\times10^{{{power}}}"
    number = EXPONENT.sub(
        lambda x: rf"{x[1]}\times" * (x[1] != "1") + f"10^{{{int(x[2])}}}", number
    )
    number = re.sub(r",(?=\d)", "{,}", number).replace(" [", r"\;[")
    return number.replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}")
