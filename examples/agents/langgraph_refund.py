"""A LangGraph agent that proposes a refund. Needs ACTIOND_URL and an agent's ACTIOND_TOKEN.

The model is scripted, so that this runs with no API key. Put a real one in its place.
"""

from actiond_client import Gate, Refused
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

gate = Gate()
refund_call = {"id": "call_1", "name": "billing.refund.issue", "args": {"payment_intent": "pi_123", "amount": 7500}}
scripted_model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[refund_call])]))


def think(state: MessagesState) -> dict[str, list[AnyMessage]]:
    return {"messages": [scripted_model.invoke(state["messages"])]}


def act(state: MessagesState, config: RunnableConfig) -> dict[str, list[AnyMessage]]:
    request = state["messages"][-1]
    assert isinstance(request, AIMessage)
    call, thread = request.tool_calls[0], config["configurable"]["thread_id"]
    # LangGraph runs a node from its top on every resume and replay. The key makes each the same proposal.
    key = f"{thread}/{call['id']}"
    try:
        proposal = gate.propose(call["name"], call["args"], session=thread, idempotency_key=key)
    except Refused as refusal:
        return {"messages": [ToolMessage(refusal.detail, tool_call_id=call["id"])]}
    while not (proposal := gate.wait(proposal, timeout=2)).has_ended:
        interrupt(proposal.id)
    return {"messages": [ToolMessage(proposal.message, tool_call_id=call["id"])]}


builder = StateGraph(MessagesState).add_node(think).add_node(act).add_edge(START, "think").add_edge("think", "act")
graph = builder.compile(checkpointer=InMemorySaver())
thread: RunnableConfig = {"configurable": {"thread_id": "ticket-12"}}

result = graph.invoke({"messages": [HumanMessage("My parcel never arrived.")]}, thread)
while waiting := result.get("__interrupt__"):
    gate.wait(waiting[0].value)
    result = graph.invoke(Command(resume=True), thread)
print(result["messages"][-1].content)

before_acting = next(snapshot for snapshot in graph.get_state_history(thread) if snapshot.next == ("act",))
print("Replayed:", graph.invoke(None, before_acting.config)["messages"][-1].content)
