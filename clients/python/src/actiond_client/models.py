"""What the gate sends."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

State = Literal[
    "pending", "approved", "running", "succeeded", "failed", "unknown", "blocked", "denied", "expired", "cancelled"
]
OnFailure = Literal["stop", "continue"]


class Step(TypedDict):
    action: str
    params: dict[str, Any]


class Evidence(TypedDict):
    """Text that led to a proposal, quoted exactly."""

    source: str
    text: str


class Action(TypedDict):
    name: str
    description: str
    effect: Literal["read", "reversible", "irreversible"]
    schema: dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    id: str
    state: State
    message: str
    """One sentence that is safe to repeat to the user."""
    action: str
    params: dict[str, Any]
    result: Any
    raw: dict[str, Any] = field(repr=False)
    """All that the gate said of it."""

    @classmethod
    def of(cls, raw: dict[str, Any]) -> Self:
        return cls(raw["proposal_id"], raw["state"], raw["message"], raw["action"], raw["params"], raw["result"], raw)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("pending", "approved", "running")

    @property
    def succeeded(self) -> bool:
        """Only this means that it happened."""
        return self.state == "succeeded"


@dataclass(frozen=True)
class Plan:
    id: str
    state: State
    """Steps may have run even if it is not `succeeded`; each step's own state says."""
    message: str
    """It is safe to repeat to the user."""
    steps: list[Proposal]
    raw: dict[str, Any] = field(repr=False)
    """All that the gate said of it."""

    @classmethod
    def of(cls, raw: dict[str, Any]) -> Self:
        return cls(raw["plan_id"], raw["state"], raw["message"], [Proposal.of(step) for step in raw["steps"]], raw)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("pending", "approved", "running")

    @property
    def succeeded(self) -> bool:
        """Every step happened, but for any that an approver left out."""
        return self.state == "succeeded"
