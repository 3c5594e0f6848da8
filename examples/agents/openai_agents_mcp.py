"""An OpenAI Agents SDK agent that proposes a refund over MCP. Needs ACTIOND_URL and an agent's ACTIOND_TOKEN.

The model is scripted, so that this runs with no API key. Leave out `model=` to use a real one.
"""

import asyncio
import json
import os
import re

from agents import Agent, RunConfig, Runner
from agents.items import TResponseOutputItem
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call


def next_move(call: ModelCall) -> list[TResponseOutputItem]:
    """Plays the model: propose, follow the proposal while it is open, then repeat the gate's message."""
    call_id, last = f"call_{len(call.input)}", json.dumps(call.input[-1]).replace('\\"', '"')
    if following := re.search(r"with proposal_id ([0-9a-f-]+)", last):
        return [function_call("check_proposal", {"proposal_id": following[1]}, call_id=call_id)]
    if message := re.search(r'"message":"(.*?)"', last):
        return [assistant_message(message[1])]
    refund = {"payment_intent": "pi_123", "amount": 7500}
    arguments = {"action": "billing.refund.issue", "params": refund, "idempotency_key": "refund-ticket-12"}
    return [function_call("propose_action", arguments, call_id=call_id)]


async def main() -> None:
    async with MCPServerStreamableHttp(
        {
            "url": f"{os.environ['ACTIOND_URL']}/mcp",
            "headers": {"Authorization": f"Bearer {os.environ['ACTIOND_TOKEN']}"},
        },
        # A call may wait 25 seconds, and the SDK gives up after 5 unless told otherwise.
        client_session_timeout_seconds=30,
    ) as gate:
        scripted_model = ScriptedModel([ModelStep.respond(next_move)] * 10)
        agent = Agent("support", instructions="Help the customer.", mcp_servers=[gate], model=scripted_model)
        result = await Runner.run(agent, "My parcel never arrived.", run_config=RunConfig(tracing_disabled=True))
        print(result.final_output)


asyncio.run(main())
