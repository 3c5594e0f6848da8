"""The client for ordinary code."""

import ssl
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import httpx

from . import protocol
from .models import Action, Evidence, OnFailure, Plan, Proposal, State, Step
from .protocol import Request, Steps, T, deadline_after


class Gate:
    """`url` and `token` default to ACTIOND_URL and ACTIOND_TOKEN. A call is retried for `patience` seconds."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = 60,
        verify: ssl.SSLContext | bool = True,
        allow_cleartext: bool = False,
    ) -> None:
        url, headers = protocol.connection(url, token, allow_cleartext)
        self._http = httpx.Client(base_url=url, headers=headers, verify=verify, trust_env=False)
        self._patience = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def propose(
        self,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        reason: str | None = None,
        evidence: Sequence[Evidence] | None = None,
        session: str | None = None,
    ) -> Proposal:
        """Returns as soon as it is stored. Give a key that names the act, so that a restart cannot repeat it."""
        deadline = deadline_after(self._patience)
        return self._run(protocol.propose(action, params, idempotency_key, reason, evidence, session, deadline))

    def wait(self, proposal: Proposal | str, *, timeout: float | None = None) -> Proposal:
        """Waits for it to end, through restarts and outages. After `timeout` it returns it as it stands."""
        return self._run(protocol.wait(Proposal, proposal, deadline_after(timeout)))

    def get(self, proposal: Proposal | str) -> Proposal:
        return self._run(protocol.get(Proposal, proposal, deadline_after(self._patience)))

    def cancel(self, proposal: Proposal | str) -> Proposal:
        return self._run(protocol.cancel(Proposal, proposal, deadline_after(self._patience)))

    def propose_plan(
        self,
        title: str,
        steps: Sequence[Step],
        *,
        on_failure: OnFailure = "stop",
        idempotency_key: str | None = None,
        reason: str | None = None,
        evidence: Sequence[Evidence] | None = None,
        session: str | None = None,
    ) -> Plan:
        """Several actions that are decided together and run in order. Returns as soon as it is stored."""
        deadline = deadline_after(self._patience)
        call = protocol.propose_plan(title, steps, on_failure, idempotency_key, reason, evidence, session, deadline)
        return self._run(call)

    def wait_plan(self, plan: Plan | str, *, timeout: float | None = None) -> Plan:
        return self._run(protocol.wait(Plan, plan, deadline_after(timeout)))

    def get_plan(self, plan: Plan | str) -> Plan:
        return self._run(protocol.get(Plan, plan, deadline_after(self._patience)))

    def cancel_plan(self, plan: Plan | str) -> Plan:
        """Withdraws the steps that have not begun."""
        return self._run(protocol.cancel(Plan, plan, deadline_after(self._patience)))

    def proposals(self, *, state: State | None = None, session: str | None = None, limit: int = 50) -> list[Proposal]:
        """This agent's own, newest first."""
        return self._run(protocol.proposals(state, session, limit, deadline_after(self._patience)))

    def actions(self, query: str | None = None, *, limit: int | None = None) -> list[Action]:
        """The best matches for `query`, or else every action."""
        return self._run(protocol.actions(query, limit, deadline_after(self._patience)))

    def _run(self, steps: Steps[T]) -> T:
        outcome: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as finished:
                value: T = finished.value
                return value
            if isinstance(step, Request):
                outcome = self._send(step)
            else:
                time.sleep(step)

    def _send(self, it: Request) -> httpx.Response | httpx.RequestError:
        try:
            return self._http.request(it.method, it.path, params=it.query, json=it.body, timeout=it.timeout)
        except httpx.RequestError as error:
            return error
