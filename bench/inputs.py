"""Large but legal proposals, and the actions that take them."""

from pathlib import Path
from typing import Any

from harness import Client
from installation import Gate, Installation

# 248 kB, just under the limit on a proposal.
MOST_OBJECTS = 31_000


def post_to(upstream: str) -> str:
    return f'[[egress]]\nupstream = "{upstream}"\nmethod = "POST"\npath = "/notes"'


def add_note(site: Installation, when: str = "true", decision: str = "allow") -> None:
    site.add_action("note", post_to("api"))
    site.add_rule("note", "note", when, decision)


def add_reviewed_note(site: Installation) -> None:
    """The rule reads the parameters, so judging a proposal again cannot do without them."""
    add_note(site, "size(params.items) > 0", "escalate")


def note(serial: int | str, **params: Any) -> dict[str, Any]:
    """The serial makes it a distinct intent."""
    return {"action": "note", "params": {"serial": serial, **params}}


def small_objects(count: int) -> list[dict[str, int]]:
    return [{"a": number % 10} for number in range(count)]


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


def leave_pending(gate: Gate, token: str, count: int) -> None:
    agent = Client(gate.agent, token)
    items = small_objects(MOST_OBJECTS)
    for serial in range(count):
        agent.propose(note(serial, items=items), "pending")


def change_policy(policy: Path, serial: int) -> None:
    """A reload that finds nothing changed does not judge the pending proposals again."""
    with policy.open("a") as out:
        out.write(f'\n[[rule]]\nname = "change-{serial}"\naction = "note"\nwhen = "false"\ndecision = "block"\n')
