"""The client for asyncio."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from typing import Any, Self

import httpx

from . import protocol
from .models import Action, Evidence, OnFailure, Plan, Proposal, State, Step
from .protocol import Request, Steps, T, deadline_after


class AsyncGate:
    """As `Gate`, with methods to await."""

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
        self._http = httpx.AsyncClient(base_url=url, headers=headers, verify=verify, trust_env=False)
        self._patience = patience

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def propose(
        self,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        reason: str | None = None,
        evidence: Sequence[Evidence] | None = None,
        session: str | None = None,
    ) -> Proposal:
        deadline = deadline_after(self._patience)
        return await self._run(protocol.propose(action, params, idempotency_key, reason, evidence, session, deadline))

    async def wait(self, proposal: Proposal | str, *, timeout: float | None = None) -> Proposal:
        return await self._run(protocol.wait(Proposal, proposal, deadline_after(timeout)))

    async def get(self, proposal: Proposal | str) -> Proposal:
        return await self._run(protocol.get(Proposal, proposal, deadline_after(self._patience)))

    async def cancel(self, proposal: Proposal | str) -> Proposal:
        return await self._run(protocol.cancel(Proposal, proposal, deadline_after(self._patience)))

    async def propose_plan(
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
        deadline = deadline_after(self._patience)
        call = protocol.propose_plan(title, steps, on_failure, idempotency_key, reason, evidence, session, deadline)
        return await self._run(call)

    async def wait_plan(self, plan: Plan | str, *, timeout: float | None = None) -> Plan:
        return await self._run(protocol.wait(Plan, plan, deadline_after(timeout)))

    async def get_plan(self, plan: Plan | str) -> Plan:
        return await self._run(protocol.get(Plan, plan, deadline_after(self._patience)))

    async def cancel_plan(self, plan: Plan | str) -> Plan:
        return await self._run(protocol.cancel(Plan, plan, deadline_after(self._patience)))

    async def proposals(
        self, *, state: State | None = None, session: str | None = None, limit: int = 50
    ) -> list[Proposal]:
        return await self._run(protocol.proposals(state, session, limit, deadline_after(self._patience)))

    async def actions(self, query: str | None = None, *, limit: int | None = None) -> list[Action]:
        return await self._run(protocol.actions(query, limit, deadline_after(self._patience)))

    async def _run(self, steps: Steps[T]) -> T:
        outcome: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as finished:
                value: T = finished.value
                return value
            if isinstance(step, Request):
                outcome = await self._send(step)
            else:
                await asyncio.sleep(step)

    async def _send(self, it: Request) -> httpx.Response | httpx.RequestError:
        try:
            return await self._http.request(it.method, it.path, params=it.query, json=it.body, timeout=it.timeout)
        except httpx.RequestError as error:
            return error
