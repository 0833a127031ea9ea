"""Teams of agents: who speaks, and what a judge is told."""

import json
from pathlib import Path

import pytest

import misstep
from misstep.core.trajectory import speakers
from misstep.labelling.records import run_digest
from tests.support import call, cli, result, say, user, write_jsonl

LABELS = {"mistake_step": "1", "mistake_reason": "HIDDEN", "ground_truth": "Four"}
QUESTION = {"question": "What is 2 + 2?", "question_ID": "q"} | LABELS
MAGENTIC = [
    {"role": "human", "content": "What is 2 + 2?"},
    {"role": "Orchestrator (-> Coder)", "content": "Add them."},
    {"role": "Coder", "content": "5"},
]
GROUP = [
    {"role": "assistant", "name": "Maths_Expert", "content": "Run the sum."},
    {"role": "user", "name": "Computer_terminal", "content": "exitcode: 1"},
]


def read(record, **options):
    Path("log.json").write_text(json.dumps(record))
    [run] = misstep.read("log.json", strict=True, **options)
    return run


def turns(run):
    return [(each.role, each.name, each.content) for each in run.messages]


def typed(kind, source, content=None, **fields):
    return {"type": kind, "source": source, "content": content} | fields


def test_who_and_when_keeps_positions_and_a_judge_sees_the_task_but_no_label():
    records = [
        QUESTION | {"history": MAGENTIC, "mistake_agent": "Orchestrator (-> Coder)"},
        QUESTION | {"history": GROUP, "mistake_agent": "Computer_terminal"},
    ]
    runs = list(misstep.read(write_jsonl(Path("runs.jsonl"), records), strict=True))
    assert [run.record_id for run in runs] == ["hand-crafted:q", "generated:q"]
    for run in runs:
        assert run.messages[run.meta["decisive_step"]].name == run.meta["decisive_agent"]
        assert run.meta["decisive_step"] in run.steps
        assert run.final_label == -1

    flags = ["--judge", "openai:any", "--reference", "--write-requests", "requests.jsonl"]
    cli("grade", "runs.jsonl", "--out", "out", *flags)
    requests = Path("requests.jsonl").read_text().splitlines()
    for request, speaker in zip(requests, ("Orchestrator", "Computer_terminal"), strict=True):
        assert f"1 assistant step ({speaker})]" in request
        assert "What is 2 + 2?" in request
        assert "Four" in request
        assert "HIDDEN" not in request


@pytest.mark.parametrize(
    "log",
    [
        MAGENTIC,
        {"messages": MAGENTIC},
        [
            {"type": "OrchestrationEvent", "timestamp": "t", "source": source, "message": text}
            for source, text in [
                ("UserProxy", "What is 2 + 2?"),
                ("Orchestrator (-> Coder)", "Add them."),
                ("Coder", "5"),
            ]
        ],
        [
            typed("TextMessage", "user", "What is 2 + 2?"),
            typed("HandoffMessage", "Orchestrator", "Add them.", target="Coder"),
            typed("ModelClientStreamingChunkEvent", "Coder", "5"),
            typed("TextMessage", "Coder", "5"),
        ],
        {
            "agent_states": {
                "Coder": {},
                "Orchestrator": {
                    "task": "What is 2 + 2?",
                    "message_thread": [
                        typed("HandoffMessage", "Orchestrator", "Add them.", target="Coder"),
                        typed("StopMessage", "Coder", "5"),
                    ],
                },
            }
        },
    ],
)
def test_magentic_one_in_each_of_its_forms(log):
    first, *steps = turns(read(log))
    assert (first[0], first[2]) == ("user", "What is 2 + 2?")
    assert steps == [
        ("assistant", "Orchestrator", "(-> Coder)\nAdd them."),
        ("assistant", "Coder", "5"),
    ]


def test_a_group_chat_needs_a_sign_since_people_have_names_too():
    chat = [user("Go") | {"name": "Ann"}, say("Yes") | {"name": "Bo"}, user("No") | {"name": "Cy"}]
    assert read(chat).steps == [1]
    assert speakers(read(chat, format="autogen")) == ["Bo", "Cy"]
    assert speakers(read([each | {"role": "user"} for each in chat])) == ["Bo", "Cy"]


def test_hand_offs_name_the_steps_and_leave_ids_and_labels_as_they_were():
    messages = [user("Go"), call("transfer_to_x", {}), result('{"assistant": "X"}'), say("Hi")]
    run = read(messages)
    assert speakers(run) == ["first agent", "X"]
    assert (run.record_id, run_digest(run)) == (
        "run-5d8a8615d901",
        "30b3ce4c5c5499764a93a8a9ea462395",
    )
    for form in ("canonical", "atif"):
        again = read(
            json.loads(
                cli("convert", write_jsonl(Path("a.jsonl"), [messages]), "--to", form).stdout
            )
        )
        assert (speakers(again), run_digest(again)) == (speakers(run), run_digest(run))


@pytest.mark.parametrize(("second", "names"), [("Sales", ["Desk", "Sales"]), ("Desk", [None] * 2)])
def test_agent_spans_name_the_steps_of_a_team_only(second, names):
    history, agents_sdk, langfuse = [user("Go")], [], []
    for place, agent in enumerate(("Desk", second)):
        reply = say(f"Reply {place}")
        span = {"object": "trace.span", "trace_id": "t", "started_at": place}
        agents_sdk += [
            span | {"id": f"a{place}", "span_data": {"type": "agent", "name": agent}},
            span
            | {"id": f"m{place}", "parent_id": f"a{place}"}
            | {"span_data": {"type": "generation", "input": history, "output": [reply]}},
        ]
        seen = {"traceId": "t", "startTime": f"2025-01-01T00:00:0{place}Z"}
        langfuse += [
            seen | {"id": f"a{place}", "type": "AGENT", "name": agent},
            seen
            | {"id": f"m{place}", "parentObservationId": f"a{place}", "type": "GENERATION"}
            | {"input": history, "output": reply},
        ]
        history = [*history, reply, user("And?")]
    for log in (agents_sdk, langfuse):
        run = read(log)
        assert [run.messages[step].name for step in run.steps] == names
