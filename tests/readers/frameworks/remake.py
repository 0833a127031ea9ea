"""Remake `logs/` by running real frameworks against the scripted model.

    python -m venv .venv-frameworks
    .venv-frameworks/bin/pip install -r tests/readers/frameworks/requirements.txt
    .venv-frameworks/bin/python -m tests.readers.frameworks.remake

`requirements.txt` has the versions that wrote the present logs. Traces go only to files.
"""

import asyncio
import json
import multiprocessing
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.loopback import Loopback
from tests.readers.frameworks.shop import INSTRUCTIONS, TASK, get_order, get_stock, model

LOGS = Path(__file__).parent / "logs"
MODEL = "scripted"


def agents_sdk():
    import agents
    from agents.tracing.processor_interface import TracingExporter
    from agents.tracing.processors import BatchTraceProcessor
    from openai import AsyncOpenAI

    exported = []

    class Exporter(TracingExporter):
        def export(self, items):
            exported.extend(item.export() for item in items)

    processor = BatchTraceProcessor(Exporter())
    agents.set_trace_processors([processor])
    tools = [agents.function_tool(get_order), agents.function_tool(get_stock)]
    kinds = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}
    for name, kind in kinds.items():
        speaker = kind(MODEL, AsyncOpenAI())
        agent = agents.Agent(name="shop", instructions=INSTRUCTIONS, tools=tools, model=speaker)
        result = agents.Runner.run_sync(agent, TASK)
        processor.force_flush()
        save(f"agents-sdk-{name}-items.json", json.dumps(result.to_input_list()))
        save(f"agents-sdk-{name}-trace.jsonl", "\n".join(map(json.dumps, exported)))
        exported.clear()


def langgraph():
    from langchain.agents import create_agent
    from langchain_core.load import dumps
    from langchain_core.messages import messages_to_dict
    from langchain_core.tools import StructuredTool, ToolException
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor

    provider, spans = tracer()
    LangChainInstrumentor().instrument(tracer_provider=provider)
    order = failing_with(ToolException)
    tools = [StructuredTool.from_function(f, handle_tool_error=True) for f in (order, get_stock)]
    agent = create_agent(ChatOpenAI(model=MODEL), tools, system_prompt=INSTRUCTIONS)
    collector = RunCollectorCallbackHandler()
    state = agent.invoke({"messages": [("user", TASK)]}, {"callbacks": [collector]})
    save("langgraph-state.json", dumps(state))
    save("langgraph-messages.json", json.dumps(messages_to_dict(state["messages"])))
    runs = list(collector.traced_runs)
    for each in runs:
        runs += each.child_runs
    save("langgraph-langsmith-runs.jsonl", "\n".join(each.model_dump_json() for each in runs))
    save("langgraph-openinference.json", as_otlp(spans))


def pydantic_ai():
    from pydantic_ai import Agent, InstrumentationSettings, ModelRetry

    provider, spans = tracer()
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    tools = [failing_with(ModelRetry), get_stock]
    result = Agent(f"openai-chat:{MODEL}", instructions=INSTRUCTIONS, tools=tools).run_sync(TASK)
    save("pydantic-ai-messages.json", result.all_messages_json().decode())
    # What the SDK's console exporter prints.
    save("pydantic-ai-console.json", "\n".join(s.to_json() for s in spans.get_finished_spans()))
    save("pydantic-ai-otlp.json", as_otlp(spans))


def inspect_ai():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, system_message, use_tools
    from inspect_ai.tool import ToolDef, ToolError

    async def order(order_id: str) -> str:
        return failing_with(ToolError)(order_id)

    async def stock(item: str) -> str:
        return get_stock(item)

    tools = [
        ToolDef(order, "get_order", get_order.__doc__, {"order_id": "The order's number"}),
        ToolDef(stock, "get_stock", get_stock.__doc__, {"item": "The item's name"}),
    ]
    task = Task(
        name="shop",
        dataset=[Sample(TASK, target="in stock")],
        solver=[system_message(INSTRUCTIONS), use_tools(tools), generate()],
        scorer=includes(),
    )
    for format in ("json", "eval"):
        [log] = eval(task, model=f"openai-api/openai/{MODEL}", log_format=format, display="none")
        shutil.copyfile(log.location, LOGS / f"inspect.{format}")


def agentchat():
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    can = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)
    client = OpenAIChatCompletionClient(model=MODEL, model_info=can | {"family": "unknown"})
    tools = [get_order, get_stock]
    agent = AssistantAgent("shop", client, tools=tools, max_tool_iterations=3)
    team = RoundRobinGroupChat([agent], max_turns=1)

    async def chat():
        result = await team.run(task=TASK)
        save("agentchat-result.json", result.model_dump_json())
        save("agentchat-state.json", json.dumps(await team.save_state(), default=str))

    asyncio.run(chat())


def ag2():
    from autogen import ConversableAgent, GroupChat, GroupChatManager, register_function

    agent = ConversableAgent("shop", llm_config={"config_list": [{"model": MODEL}]})
    proxy = ConversableAgent("user_proxy", human_input_mode="NEVER")
    for tool in (get_order, get_stock):
        register_function(tool, caller=agent, executor=proxy, description=tool.__doc__)
    group = GroupChat([proxy, agent], max_round=6, speaker_selection_method="round_robin")
    result = proxy.initiate_chat(GroupChatManager(group), message=TASK, silent=True)
    save("ag2-result.json", json.dumps(vars(result)))
    save("ag2-history.json", json.dumps(result.chat_history))
    save("ag2-messages.json", json.dumps(group.messages))


def failing_with(kind):
    """`get_order`, raising the error that a framework hands back to the model."""

    def wrapper(order_id: str) -> str:
        try:
            return get_order(order_id)
        except LookupError as error:
            raise kind(str(error)) from None

    wrapper.__name__, wrapper.__doc__ = get_order.__name__, get_order.__doc__
    return wrapper


def tracer():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    return provider, spans


def as_otlp(spans):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return MessageToJson(encode_spans(spans.get_finished_spans()), indent=None)


def save(name, text):
    """As written, but for the local folders that tracebacks name."""
    for folder, stand_in in {
        sys.prefix: "venv",
        sys.base_prefix: "python",
        LOGS.parents[3]: ".",
    }.items():
        text = text.replace(f"{folder}/", f"{stand_in}/")
    (LOGS / name).write_text(text + "\n", encoding="utf-8")


def run(framework):
    with Loopback(model) as server, TemporaryDirectory() as folder:
        os.environ.update(
            OPENAI_BASE_URL=server.url,
            OPENAI_API_KEY="unused",
            LANGSMITH_TRACING="false",
            LANGCHAIN_TRACING_V2="false",
            XDG_DATA_HOME=folder,
            XDG_CACHE_HOME=folder,
        )
        # Outside the checkout, whose address Inspect would record.
        os.chdir(folder)
        framework()


if __name__ == "__main__":
    LOGS.mkdir(exist_ok=True)
    for framework in (agents_sdk, langgraph, pydantic_ai, inspect_ai, agentchat, ag2):
        if framework.__name__ in sys.argv[1:] or not sys.argv[1:]:
            # A process for each, since instrumentation is global.
            process = multiprocessing.Process(target=run, args=(framework,))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{framework.__name__} failed")
