"""Propose actions to an actiond gate, and wait for their outcome."""

from .asynchronous import AsyncGate
from .errors import Refused, Unreachable
from .models import Action, Evidence, OnFailure, Plan, Proposal, State, Step
from .synchronous import Gate
from .webhooks import InvalidWebhook, verify_webhook

__all__ = [
    "Action",
    "AsyncGate",
    "Evidence",
    "Gate",
    "InvalidWebhook",
    "OnFailure",
    "Plan",
    "Proposal",
    "Refused",
    "State",
    "Step",
    "Unreachable",
    "verify_webhook",
]
