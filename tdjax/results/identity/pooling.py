"""Whether stored runs may be put together."""

from typing import NamedTuple

from tdjax.problem.errors import InputError
from tdjax.results.exact import Exact
from tdjax.results.identity.recheck import discrepancy
from tdjax.results.origin import Origin
from tdjax.results.samples import Samples
from tdjax.results.summary.summary import Summary


class Source(NamedTuple):
    """Stored runs, with their origin."""

    name: str  # as messages call it
    origin: Origin
    kept: Exact | Summary | Samples  # the last two perhaps of unfinished runs


def require_reproduced(source: Source, origin: Origin, remedy: str) -> None:
    """Refuse a source whose values `origin` does not give, although no argument differs."""
    if not origin.vouches_for(source.origin) and (found := discrepancy(origin, source.kept)):
        raise InputError(
            f"{source.name} is from tdjax {source.origin.versions['tdjax']}, and its {found}. "
            f"Either it holds another method or statistic, or that version had a fault. "
            f"{remedy}"
        )


def common_origin(sources: list[Source], remedy: str) -> Origin:
    """An origin for the runs of all the sources, which differ in no argument.

    Where fingerprints cannot show that they are of one experiment, some runs are simulated again.
    """
    first = sources[0]
    if all(first.origin.vouches_for(other.origin) for other in sources[1:]):
        return max((each.origin for each in sources), key=lambda origin: origin.has_code)
    with_code = [each.origin for each in sources if each.origin.has_code]
    runnable = max(with_code, key=lambda origin: origin.knows_actions, default=None)
    if runnable is None:
        raise InputError(
            f"Only simulating can tell whether {first.name} and {sources[1].name} hold the same "
            "method and statistics, and a file stores no code. Merge them together with a fresh "
            "result of tdjax.simulate for that experiment; one more run is enough."
        )
    runnable.require_unchanged_code()
    current = Origin.of(runnable.experiment, runnable.seed)
    for source in sources:
        require_reproduced(source, current, remedy)
    return current
