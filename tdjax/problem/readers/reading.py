"""What a file was taken to mean."""

from collections.abc import Mapping
from typing import NamedTuple

from tdjax.problem.errors import listing


class Reading(NamedTuple):
    """How `read_mrp` understood its source."""

    kind: str  # "matrix", "array", "edge list", "log" or "sequence"
    roles: Mapping[str, str]  # the column or axis that plays each role
    ignored: tuple[str, ...] = ()
    rewards: str | None = None  # what they depend on, if they came from elsewhere
    decimal_comma: bool = False  # whether it writes 1,5 for 1.5, as the files beside it then do

    def __str__(self) -> str:
        roles = ", ".join(f"{role}={name}" for role, name in self.roles.items())
        parts = [f"{self.kind} with {roles}"]
        parts += [f"ignored {listing(self.ignored)}"] if self.ignored else []
        parts += [f"rewards {self.rewards}"] if self.rewards else []
        return "; ".join(parts)
