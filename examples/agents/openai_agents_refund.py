"""An OpenAI Agents SDK agent with a tool that proposes a refund. Needs ACTIOND_URL and an agent's ACTIOND_TOKEN.

The model is scripted, so that this runs with no API key. Leave out `model=` to use a real one.
"""

import asyncio

from actiond_client import AsyncGate, Refused
from agents import Agent, RunConfig, Runner, function_tool
from agents.items import TResponseOutputItem
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext


@function_tool
async def refund(context: ToolContext[AsyncGate], payment_intent: str, amount: int) -> str:
    """Ask for a refund, in cents. Repeat the answer to the customer."""
    gate = context.context
    params = {"payment_intent": payment_intent, "amount": amount}
    try:
        # If the run is resumed, the same call gets the same proposal.
        proposal = await gate.propose("billing.refund.issue", params, idempotency_key=context.tool_call_id)
    except Refused as refusal:
        return refusal.detail
    return (await gate.wait(proposal, timeout=600)).message


def next_move(call: ModelCall) -> list[TResponseOutputItem]:
    """Plays the model: call the tool, then repeat its answer."""
    last = call.input[-1]
    if isinstance(last, dict) and "output" in last:
        return [assistant_message(str(dict(last)["output"]))]
    return [function_call("refund", {"payment_intent": "pi_123", "amount": 7500}, call_id="call_ticket_12")]


async def main() -> None:
    scripted_model = ScriptedModel([ModelStep.respond(next_move)] * 2)
    agent = Agent[AsyncGate]("support", instructions="Help the customer.", tools=[refund], model=scripted_model)
    async with AsyncGate() as gate:
        settings = RunConfig(tracing_disabled=True)
        result = await Runner.run(agent, "My parcel never arrived.", context=gate, run_config=settings)
    print(result.final_output)


asyncio.run(main())
