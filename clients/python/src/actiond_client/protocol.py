"""Each call, as a generator of requests and pauses. The two clients only carry those out."""

import ipaddress
import math
import os
import random
import time
import uuid
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from .errors import Refused, Unreachable
from .models import Action, Evidence, OnFailure, Plan, Proposal, Step

LONGEST_WAIT = 50.0
LONGEST_PAUSE = 5.0
# Starts a key of ours, which so stays recognisable when a caller repeats a call with it.
MADE_UP = "actiond-client-"
# These limits lift only when people decide, so asking again at once is no use.
LASTING_LIMITS = ("too_many_pending",)
# The gate gives these only once it has looked the key up. Any other refusal says nothing of an earlier try.
AFTER_THE_KEY = ("invalid_params", "lookup_failed", "idempotency_conflict", "too_many_pending")


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Any] | None = None

    @property
    def timeout(self) -> float:
        return float(self.query.get("wait", 0)) + 30


T = TypeVar("T")
Subject = TypeVar("Subject", Proposal, Plan)
# It yields a request or the seconds to pause for, and is sent what became of the request.
Steps = Generator[Request | float, httpx.Response | httpx.RequestError | None, T]


def connection(url: str | None, token: str | None, allow_cleartext: bool) -> tuple[str, dict[str, str]]:
    """The gate's URL, and the headers for every request."""
    url = url or os.environ.get("ACTIOND_URL") or "http://127.0.0.1:8787"
    token = (token or os.environ.get("ACTIOND_TOKEN") or "").strip()
    if not token:
        raise ValueError("give an agent's token, or set ACTIOND_TOKEN")
    if httpx.URL(url).scheme != "https" and not _is_loopback(httpx.URL(url).host) and not allow_cleartext:
        raise ValueError("the token would cross the network in clear; use https, or set allow_cleartext")
    return url, {"Authorization": f"Bearer {token}"}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _json(response: httpx.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def send(request: Request, deadline: float) -> Steps[dict[str, Any]]:
    """Repeats the request through outages and rate limits. Every request here is safe to repeat."""
    key = (request.body or {}).get("idempotency_key")
    may_have_arrived = False
    pause = 0.1
    while True:
        outcome = yield request
        wait = pause * random.uniform(0.5, 1)
        cause = repr(outcome)
        if isinstance(outcome, httpx.Response):
            body = _json(outcome)
            status = outcome.status_code
            # A blocked proposal or plan comes with 403, and is an answer like any other.
            if body and (outcome.is_success or (status == 403 and ("proposal_id" in body or "steps" in body))):
                return body
            is_passing = status in (408, 429) and body.get("code") not in LASTING_LIMITS
            if 300 <= status < 500 and not is_passing:
                if key and may_have_arrived and body.get("code") not in AFTER_THE_KEY:
                    raise Unreachable(f"it now answers {status}", key)
                raise Refused(status, body)
            asked = outcome.headers.get("retry-after", "")
            wait = max(wait, int(asked) if asked.isdecimal() else 0)
            cause = body.get("detail", f"status {status}")
            if is_passing and not may_have_arrived and time.monotonic() + wait > deadline:
                raise Refused(status, body)
            may_have_arrived |= not is_passing
        else:
            may_have_arrived |= not isinstance(outcome, httpx.ConnectError)
        if time.monotonic() + wait > deadline:
            raise Unreachable(cause, key)
        yield wait
        pause = min(2 * pause, LONGEST_PAUSE)


def _recognised_by(key: str | None) -> dict[str, Any]:
    """A made-up key makes this call's retries safe. `match_intent` keeps it from hiding a repeat of an earlier call."""
    key = key or f"{MADE_UP}{uuid.uuid4()}"
    return {"idempotency_key": key, "match_intent": True} if key.startswith(MADE_UP) else {"idempotency_key": key}


def propose(
    action: str,
    params: Mapping[str, Any] | None,
    idempotency_key: str | None,
    reason: str | None,
    evidence: Sequence[Evidence] | None,
    session: str | None,
    deadline: float,
) -> Steps[Proposal]:
    body = {
        "action": action,
        "params": dict(params or {}),
        **_recognised_by(idempotency_key),
        "reason": reason,
        "evidence": evidence,
        "session": session,
    }
    return Proposal.of((yield from send(Request("POST", "/v1/proposals", body=body), deadline)))


def propose_plan(
    title: str,
    steps: Sequence[Step],
    on_failure: OnFailure,
    idempotency_key: str | None,
    reason: str | None,
    evidence: Sequence[Evidence] | None,
    session: str | None,
    deadline: float,
) -> Steps[Plan]:
    body = {
        "title": title,
        "steps": list(steps),
        "on_failure": on_failure,
        **_recognised_by(idempotency_key),
        "reason": reason,
        "evidence": evidence,
        "session": session,
    }
    return Plan.of((yield from send(Request("POST", "/v1/plans", body=body), deadline)))


def _path(kind: type[Subject], subject: Subject | str) -> str:
    name = quote(subject if isinstance(subject, str) else subject.id, safe="")
    return f"/v1/plans/{name}" if kind is Plan else f"/v1/proposals/{name}"


def get(kind: type[Subject], subject: Subject | str, deadline: float) -> Steps[Subject]:
    return kind.of((yield from send(Request("GET", _path(kind, subject)), deadline)))


def cancel(kind: type[Subject], subject: Subject | str, deadline: float) -> Steps[Subject]:
    return kind.of((yield from send(Request("POST", f"{_path(kind, subject)}/cancel"), deadline)))


def wait(kind: type[Subject], subject: Subject | str, deadline: float) -> Steps[Subject]:
    if not isinstance(subject, str) and subject.has_ended:
        return subject
    while True:
        asked_at = time.monotonic()
        seconds = round(max(0.0, min(LONGEST_WAIT, deadline - asked_at)), 3)
        latest = kind.of((yield from send(Request("GET", _path(kind, subject), {"wait": seconds}), deadline)))
        if latest.has_ended or time.monotonic() >= deadline:
            return latest
        # A gate that is busy or stopping answers early.
        yield max(0.0, min(asked_at + 1, deadline) - time.monotonic())


def proposals(state: str | None, session: str | None, limit: int, deadline: float) -> Steps[list[Proposal]]:
    query: dict[str, Any] = {key: value for key, value in {"state": state, "session": session}.items() if value}
    found: list[Proposal] = []
    while len(found) < limit:
        page = yield from send(Request("GET", "/v1/proposals", {**query, "limit": limit - len(found)}), deadline)
        found += map(Proposal.of, page["proposals"])
        if page["next"] is None:
            break
        query["after"] = page["next"]
    return found


def actions(query: str | None, limit: int | None, deadline: float) -> Steps[list[Action]]:
    fields = {key: value for key, value in {"q": query, "limit": limit}.items() if value is not None}
    found: list[Action] = (yield from send(Request("GET", "/v1/actions", fields), deadline))["actions"]
    return found
