"""The server's rules that need no server."""

from collections import Counter

from misstep.judges.builtin.dependents import dependents
from misstep.labelling.consensus import consensus_of
from misstep.labelling.queues import queue_orders
from misstep.labelling.records import Choice, Labelling, Settlement, StepLabel
from misstep.readers import parse_run
from tests.support import call, result, say, user


def labelled(name, *labels, **fields):
    steps = {step: StepLabel(label=label) for step, label in enumerate(labels)}
    return Labelling(**{"labeller": name, "steps": steps, "outcome": 1, "finished": True} | fields)


def test_only_people_who_have_finished_count():
    others = [labelled("model", -1, by="model"), labelled("slow", 0, finished=False)]
    assert consensus_of(others, None).steps == {}
    final = consensus_of([*others, labelled("A", 1)], None)
    assert (final.labellers, final.steps, final.outcome, final.disputed) == (
        ["A"],
        {0: 1},
        1,
        False,
    )


def test_a_majority_settles_nothing_and_a_choice_does():
    labellings = [labelled("A", 1, 1), labelled("B", 1, 1, sampled="random"), labelled("C", 1, -1)]
    final = consensus_of(labellings, None)
    assert (final.steps, final.disputed_steps, final.sampled) == ({0: 1}, [1], "random")
    final = consensus_of(labellings, Settlement(steps={1: Choice(label=0, settled_by="A")}))
    assert (final.steps, final.settled) == ({0: 1, 1: 0}, True)


def test_the_random_order_is_even_and_keeps_when_runs_are_added():
    few, more = (dict.fromkeys(map(str, range(count)), ()) for count in (5, 50))
    assert list(queue_orders(few, "seed")) == ["random"]
    kept = [id for id in queue_orders(more, "seed")["random"] if id in few]
    assert kept == queue_orders(few, "seed")["random"]
    firsts = Counter(queue_orders(few, f"{seed:016}")["random"][0] for seed in range(2000))
    assert all(330 < firsts[id] < 470 for id in few)


def test_an_error_is_offered_to_the_steps_that_use_it_until_it_is_corrected():
    messages = [
        user("Refund my order 4411."),
        call("find", {"order": "9922"}),
        result({"item": "K77120"}),
        call("profile", {"order": "4411"}),
        result("Gold member"),
        call("refund", {"item": "K77120"}),
        result("Done"),
        user("That is not mine."),
        say("I apologize, I made a mistake: K77120 was wrong."),
        user("Well?"),
        say("K77120 is untouched."),
    ]
    assert dependents(parse_run(messages)) == {1: [5]}


def test_a_reply_rests_on_its_turn_but_not_on_a_failure_that_was_put_right():
    failure = [user("Go"), call("get", {"x": "a"}), result("Error: no such x")]
    assert dependents(parse_run([*failure, say("Done")])) == {1: [3]}
    retry = [call("get", {"x": "b"}), result("Fine")]
    assert dependents(parse_run([*failure, *retry, say("Done")])) == {3: [5]}
