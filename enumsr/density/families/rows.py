"""What a result stores of each named family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """One of a family's usual parameters."""

    value: float
    stderr: float | None  # None if it was not fitted, as for an edge at a round number


@dataclass(frozen=True)
class FamilyRow:
    """A line of the table of named families."""

    family: str
    log_likelihood: float
    description_length: float
    parameters: dict[str, Parameter]
