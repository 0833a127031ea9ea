import asyncio
import itertools

import agents
import pytest
from agents import Runner, RunState, function_tool
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp import types

from misstep import Guard, MisstepError
from misstep.adapters.openai_agents import GuardedAgent
from tests.adapters.shop import INVENTED, REAL, REQUEST, Shop, Witness, hold

agents.set_tracing_disabled(True)
IDS = (f"call_{number}" for number in itertools.count())


def calls(name, order, **more):
    return function_call(name, {"order_id": order, **more}, call_id=next(IDS))


def shop_agent(*steps, guard=None, needs_approval=False, **fields):
    shop, model = Shop(), ScriptedModel([*steps, [assistant_message("Done.")]])
    tools = [function_tool(one, needs_approval=needs_approval) for one in shop.functions]
    fields = {"name": "shop", "model": model, "tools": tools} | fields
    return GuardedAgent(guard=guard or Guard(), **fields), shop


def results_read(agent):
    return [item["output"] for item in agent.model.last_call.input if "output" in item]


def run(agent, given=REQUEST, **options):
    return asyncio.run(Runner.run(agent, given, **options))


def run_sync(agent):
    with asyncio.Runner() as loop:
        loop.get_loop()
        return Runner.run_sync(agent, REQUEST)


def run_streamed(agent):
    async def drain():
        streamed = Runner.run_streamed(agent, REQUEST)
        async for _ in streamed.stream_events():
            pass
        return streamed

    return asyncio.run(drain())


@pytest.mark.parametrize("runner", [run, run_sync, run_streamed])
def test_a_blocked_call_does_not_run_and_the_agent_recovers(runner):
    agent, shop = shop_agent([calls("cancel_order", INVENTED)], [calls("cancel_order", REAL)])
    done = runner(agent)
    blocked, passed = (one.output.output_info for one in done.tool_input_guardrail_results)
    assert (blocked.action, passed.action, done.final_output) == ("block", "allow", "Done.")
    assert shop.ran == [("cancel_order", REAL)]
    assert results_read(agent) == [blocked.message, "cancelled"]
    assert INVENTED in blocked.message


def test_a_warning_follows_the_result_of_its_own_call():
    agent, shop = shop_agent([calls("get_order", REAL), calls("get_order", INVENTED)])
    run(agent)
    plain, warned = results_read(agent)
    assert len(shop.ran) == 2
    assert "Guard" not in plain
    assert warned.startswith(f"{plain}\n[Guard warning: ")


def test_a_warning_stays_out_of_the_final_output():
    agent, _ = shop_agent([calls("get_order", INVENTED)], tool_use_behavior="stop_on_first_tool")
    assert run(agent).final_output == "pending, sent with W7654321"


def test_one_bad_call_stops_its_whole_step_and_nobody_is_asked_to_approve_it():
    step = [calls("cancel_order", REAL), calls("cancel_order", INVENTED)]
    agent, shop = shop_agent(step, needs_approval=True)
    assert not run(agent).interruptions
    assert not shop.ran
    assert [text.startswith("[Guard blocked: ") for text in results_read(agent)] == [True, True]


def test_the_judge_sees_the_prompt_the_session_the_results_and_the_tools_once_a_step():
    witness, session = Witness(), agents.SQLiteSession("s")
    step = [calls("cancel_order", REAL), calls("cancel_order", "W7654321")]
    agent, _ = shop_agent(
        [assistant_message("Hello.")],
        [calls("get_order", REAL)],
        step,
        guard=Guard(judge=witness),
        instructions=lambda context, agent: "Be brief.",
    )
    run(agent, "Hi.", session=session)
    run(agent, session=session)
    session.close()
    _, seen = witness.runs
    texts = ["Be brief.", "Hi.", "Hello.", REQUEST, "", "pending, sent with W7654321", ""]
    assert [message.content for message in seen.messages] == texts
    assert len(seen.messages[-1].tool_calls) == 2
    assert [tool.function.name for tool in seen.tools] == ["get_order", "cancel_order"]


def test_a_conversation_that_the_service_keeps_is_put_together_again():
    agent, shop = shop_agent(
        [calls("get_order", REAL)],
        [calls("cancel_order", INVENTED)],
        [calls("cancel_order", "W7654321")],
    )
    run(agent, conversation_id="kept")
    assert len(agent.model.last_call.input) == 1
    assert shop.ran == [("get_order", REAL), ("cancel_order", "W7654321")]


@pytest.mark.parametrize("approved", [True, False])
def test_a_hold_is_an_interruption_that_outlives_the_process(approved):
    agent, shop = shop_agent([calls("cancel_order", REAL)], guard=Guard(approve=hold))
    paused = run(agent)
    assert not shop.ran
    assert [tool.needs_approval for tool in agent.tools] == [False, False]

    agent, shop = shop_agent(guard=Guard(approve=hold))
    state = asyncio.run(RunState.from_string(agent, paused.to_state().to_string()))
    (waiting,) = state.get_interruptions()
    (state.approve if approved else state.reject)(waiting)
    assert run(agent, state).final_output == "Done."
    assert shop.ran == [("cancel_order", REAL)] * approved


def test_runs_side_by_side_share_an_agent_but_no_decision():
    class Obliging(ScriptedModel):
        async def get_response(self, *arguments, **given):
            first = function_call("cancel_order", {"order_id": REAL}, call_id="same")
            self.enqueue([first if len(given["input"]) == 1 else assistant_message("Done.")])
            return await super().get_response(*arguments, **given)

    agent, shop = shop_agent(model=Obliging())

    async def both():
        return await asyncio.gather(Runner.run(agent, REQUEST), Runner.run(agent, "Cancel it."))

    told, untold = (done.new_items[1].output for done in asyncio.run(both()))
    assert (told, untold[:15]) == ("cancelled", "[Guard blocked:")
    assert len(shop.ran) == 1


def test_a_handoff_is_no_unknown_tool_and_the_next_agent_knows_the_past():
    second, shop = shop_agent(
        [calls("cancel_order", INVENTED)], [calls("cancel_order", "W7654321")]
    )
    first, looked = shop_agent(
        [calls("get_order", REAL)],
        [function_call("transfer_to_shop", {}, call_id=next(IDS)), calls("get_order", "W7654321")],
        name="desk",
        handoffs=[second],
    )
    run(first)
    assert len(looked.ran) == 2
    assert shop.ran == [("cancel_order", "W7654321")]


def test_an_mcp_tool_is_guarded_by_its_hints():
    class Server(MCPServer):
        name = "orders"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            hints = types.ToolAnnotations(destructiveHint=True)
            return [types.Tool(name="get_rid", inputSchema={"type": "object"}, annotations=hints)]

        async def call_tool(self, *_, **__):
            pytest.fail("a blocked call ran")

    agent, _ = shop_agent([calls("get_rid", INVENTED)], mcp_servers=[Server()])
    run(agent)
    assert results_read(agent)[0].startswith("[Guard blocked: ")


def test_a_clone_is_guarded_and_hooks_that_were_set_late_still_run():
    class Hooks(agents.AgentHooks):
        def __init__(self):
            self.heard = []

        async def on_llm_end(self, *_):
            self.heard.append("model")

        async def on_end(self, *_):
            self.heard.append("end")

    agent, shop = shop_agent([calls("cancel_order", INVENTED)])
    clone = agent.clone(name="other")
    clone.hooks = Hooks()
    run(clone)
    assert not shop.ran
    assert clone.hooks.heard == ["model", "model", "end"]


def test_what_is_not_a_guard_is_refused():
    with pytest.raises(MisstepError, match=r"misstep\.Guard"):
        GuardedAgent(name="shop", guard="builtin")
