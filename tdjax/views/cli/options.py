"""The options that commands share, and reading numbers as people type them."""

from decimal import Decimal, DecimalException
from typing import Annotated

import typer

from tdjax.problem.errors import InputError


def count(text: str | int) -> int:
    """A whole number, typed as 1e5, 100_000 or 100000."""
    try:
        number = Decimal(text)
        if abs(number) < 2**64 and number == int(number):
            return int(number)
    except DecimalException:
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number, such as 100000 or 1e5.")


def numbers(name: str, texts: list[str] | str | None) -> list[float]:
    """The numbers of an option that is repeated, or whose values are separated by commas."""
    words = ",".join([texts] if isinstance(texts, str) else texts or []).replace(",", " ").split()
    if padded := [word for word in words[1:] if word[0] == "0" and word[1:2].isdigit()]:
        raise InputError(
            f"{name}: found {padded[0]!r} after a comma. "
            "Commas separate values: write 0.05 or 10000."
        )
    try:
        return [float(word) for word in words]
    except ValueError:
        raise InputError(f"{name}: found {texts!r}. Give numbers, such as 0.3,1.") from None


def option(help: str, *names: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=help, metavar=metavar)


def whole(help: str) -> object:
    return typer.Option(help=help, parser=count, metavar="N")


Model = Annotated[
    str,
    typer.Argument(
        help="A file, a built-in such as garnet or garnet:states=100,seed=1, or gym:FrozenLake-v1."
    ),
]
Rewards = Annotated[
    str | None,
    option("A file, an array in the model's file, a number or 'random'.", metavar="FILE"),
]
Features = Annotated[
    str | None,
    option(
        "A file, an array in the model's file, or a family such as gaussian:dim=8. "
        "By default tabular, or a built-in's usual ones.",
        metavar="FILE",
    ),
]
Gamma = Annotated[
    list[str] | None, option("The discount; by default a built-in's own, or 0.9.", metavar="X")
]
Policy = Annotated[
    str | None, option("For an MDP: a file, an array, 'uniform' or 'logged'.", metavar="FILE")
]
TargetPolicy = Annotated[
    str | None,
    option("The policy to evaluate, given like --policy, which the runs follow.", metavar="FILE"),
]
Noise = Annotated[
    float | None, option("Add normal noise of this deviation to every reward.", metavar="X")
]
NoiseDf = Annotated[
    float | None,
    option("Make the noise --noise times Student's t, of this many degrees.", metavar="X"),
]
Normalize = Annotated[bool, option("Rescale rows that hold counts or weights.", "--normalize")]
Episodic = Annotated[bool, option("Absorbing states end an episode.", "--episodic")]
Restart = Annotated[
    str | None, option("Where episodes begin: a state, a file or an array.", metavar="STATE")
]
Columns = Annotated[
    str | None,
    option("The column that plays each role, as from=s,to=sp,reward=r.", metavar="ROLE=NAME"),
]
Layout = Annotated[
    str | None,
    option("The order of the axes: to,from if transposed, or action,from,to.", metavar="AXES"),
]
FirstAction = Annotated[
    int | None, option("Whether a policy counts actions from 0 or from 1.", metavar="N")
]

Method = Annotated[
    list[str] | None,
    option(
        "A method such as samsonov or tdc:stepsize=0.01,lam=0,0.5, or your own as file.py:name. "
        "Repeat it for more.",
        metavar="NAME",
    ),
]
C = Annotated[
    list[str] | None,
    option("The paper's c, or several: 0.3,1. By default 1 and 1/τ.", "--c", metavar="X"),
]
Tau = Annotated[
    float | None, option("A mixing time to use in place of the computed one.", metavar="X")
]

Steps = Annotated[int, whole("Transitions in each run.")]
Runs = Annotated[int, whole("Independent runs.")]
Seed = Annotated[int, whole("With a run's number, it decides that run's path.")]
Theta0 = Annotated[
    str | None,
    option(
        "The first iterate, as 1,0,2, or normal:mean=0,scale=1 to draw one for each run. "
        "By default a built-in's usual one, or zeros.",
        metavar="X,X",
    ),
]
Start = Annotated[str, option("The first state: a state, a file or 'stationary'.", metavar="STATE")]
Sampling = Annotated[
    str, option("'markov', or 'iid' to draw each transition from π.", metavar="KIND")
]
Dtype = Annotated[str, option("float64 or float32.", metavar="TYPE")]
Overwrite = Annotated[bool, option("Replace a file that holds something else.", "--overwrite")]
Table = Annotated[
    str | None, option("Also write the table: a .csv, .md or .tex file.", metavar="FILE")
]
Json = Annotated[bool, option("Print one JSON document and nothing else.", "--json")]
