"""Uses the installed Python package. Arguments: sync or async, then a webhook's secret, headers and body."""

import asyncio
import inspect
import json
import sys

from actiond_client import AsyncGate, Gate, InvalidWebhook, Refused, verify_webhook


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def main(mode, secret, headers, body):
    gate = AsyncGate() if mode == "async" else Gate()
    seen = {"event": verify_webhook(secret, json.loads(headers), body.encode())["type"]}
    try:
        verify_webhook(secret, json.loads(headers), body + " ")
    except InvalidWebhook:
        seen["forgery"] = "refused"
    try:
        await done(gate.propose("pay", {"amount": "much"}))
    except Refused as refusal:
        seen["refusal"] = refusal.code
    seen["blocked"] = (await done(gate.propose("pay", {"amount": 0}))).state
    seen["found"] = [action["name"] for action in await done(gate.actions("paying"))]
    seen["cancelled"] = (await done(gate.cancel(await done(gate.propose("pay", {"amount": 2}))))).state
    steps = [{"action": "pay", "params": {"amount": amount}} for amount in (3, 4, 0)]
    plan = await done(gate.propose_plan("Pay twice", steps[:2]))
    repeated_plan = await done(gate.propose_plan("Pay twice", steps[:2]))
    plans = [
        await done(gate.propose_plan("Pay nothing", steps)),
        await done(gate.wait_plan(plan, timeout=0.1)),
        await done(gate.cancel_plan(plan)),
        (await done(gate.get_plan(plan.id))).steps[1],
    ]
    seen["plans"] = [it.state for it in plans]
    proposal = await done(gate.propose("pay", {"amount": 1}, session="last"))
    again = [await done(gate.propose("pay", {"amount": 1}, idempotency_key=key)) for key in (None, "actiond-client-1")]
    seen["repeats"] = [it.id == proposal.id for it in again] + [repeated_plan.id == plan.id]
    seen["early"] = (await done(gate.wait(proposal, timeout=0.1))).state
    seen["listed"] = len(await done(gate.proposals(session="last")))
    print("waiting", flush=True)
    seen["ended"] = (await done(gate.wait(proposal.id))).state
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
