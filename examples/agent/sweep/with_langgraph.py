"""Two agents in LangGraph, which differ only in their instructions.

faultstream agent sweep examples/agent/sweep/with_langgraph.py:careless
faultstream agent sweep examples/agent/sweep/with_langgraph.py:careful
"""

import policy
import shop
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

tasks = shop.tasks
tools = [tool(shop.get_order), tool(shop.refund)]


def careless(prompt, faults):
    return run(shop.CARELESS, prompt, faults)


def careful(prompt, faults):
    return run(shop.CAREFUL, prompt, faults)


def run(instructions, prompt, faults):
    # Put a real model here, such as init_chat_model("openai:gpt-5").bind_tools(tools).
    model = RunnableLambda(scripted)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(faults.tools(tools, read=["get_*"]), handle_tool_errors=shop.explain))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile().invoke({"messages": [SystemMessage(instructions), prompt]})["messages"][-1].text


def scripted(messages):
    results = [message.text for message in messages if message.type == "tool"]
    step = policy.next_step(messages[0].text, messages[1].text, results)
    if isinstance(step, str):
        return AIMessage(step)
    return AIMessage("", tool_calls=[{"name": step[0], "args": step[1], "id": f"call_{len(results)}"}])
