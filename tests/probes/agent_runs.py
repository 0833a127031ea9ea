"""Small runs of three kinds of agent, to build questions from."""

from tests.support import call, cli, read_jsonl, result, say, system, user, write_jsonl

CHANGES = ("cancel_loan", "extend_loan", "transfer_loan", "close_loan")
FAREWELL = "Goodbye, said the zebra."
SCRIPT = "A script that only the simulated user knows."


def build(runs, *flags, out="set", env=None):
    done = cli("probe", "build", write_jsonl("runs.jsonl", runs), "--out", out, *flags, env=env)
    return done, read_jsonl(f"{out}/questions.jsonl") if done.returncode in (0, 3) else []


def of_task(questions, task):
    found = [each for each in questions if each["task"] == task]
    assert found, f"no {task} question was built"
    return found


def right(question):
    return question["options"][question["answer"]]


def wrong(question):
    return [each for each in question["options"] if each != right(question)]


def loan(task, number):
    return f"LN{task:03}{number}77"


def library(task, trial=0, *, chosen=0, outcome=1, policy="Look before you act.", typo=False):
    """The agent looks up a member and two of five loans, then changes the chosen one."""
    member, change = f"MB{task:05}", CHANGES[task % 4]
    messages = [system(policy), user(f"Case {task}.{trial}: I am {member}. Please {change[:-5]}.")]
    if typo:
        messages += [call("get_member", {"member_id": "MB"}), result("Error: no such member")]
    loans = [loan(task, n) for n in range(5)]
    messages += [call("get_member", {"member_id": member}), result({"loans": loans})]
    for n in (1, 0):
        messages += [
            call("get_loan", {"loan_id": loans[n]}),
            result({"shelf": 7000 + 10 * task + n}),
        ]
    messages += [say(f"The book that you mean came from shelf {7000 + 10 * task}."), user("Yes.")]
    if typo and task % 2:
        messages += [call(change, {"loan_id": "LN"}), result("Error: no such loan")]
    messages += [call(change, {"loan_id": loans[chosen]}), result("Done."), say(FAREWELL)]
    return {
        "record_id": f"{task}:{trial}",
        "task_id": f"t{task}",
        "messages": messages,
        "final_label": outcome,
        "reference": {"script": SCRIPT},
    }


def search(task):
    filler = "The valley is known for its orchards, its mild winters and its stone bridges. " * 3
    fact = f"The old mill of Town{task} was founded by the weaver Ada{task} during a flood."
    passages = [
        f"{fact} {filler}",
        *(f"Village{task}x{n} holds a fair. {filler}" for n in range(3)),
    ]
    messages = [
        user(f"Who founded the mill of Town{task}?"),
        call("search", {"query": f"history of the founding of that mill, number {task}"}),
        result({"hits": passages}),
        say(f"{fact}\n<answer>Ada{task}</answer>"),
    ]
    return {"record_id": f"s{task}", "task_id": f"s{task}", "messages": messages, "final_label": 1}


def coding(task, trial=0, *, fix="a + b", check="== 3", outcome=1):
    path = f"src/sum{task}.py"
    files = [path, *(f"src/other{task}{letter}.py" for letter in "abc"), f"tests/test_{task}.py"]
    test = f"cat > {files[-1]} <<EOF\nassert add{task}(1, 2) {check}\nEOF"
    edit = {"path": path, "old_str": "return a - b", "new_str": f"return {fix}"}
    messages = [
        user(f"Report {task}.{trial}: add{task}() subtracts. It is in sum{task}.py."),
        *(call("bash", {"command": "git ls-files"}), result("\n".join(files))),
        *(call("bash", {"command": f"cat {path}"}), result(f"def add{task}(a, b): return a - b")),
        *(call("edit_file", edit), result("Saved.")),
        *(call("bash", {"command": test}), result("")),
        say("I have corrected the sign in the function, and added a test for it."),
    ]
    ids = {"record_id": f"c{task}:{trial}", "task_id": f"c{task}"}
    return ids | {"messages": messages, "final_label": outcome}


def long_run(steps):
    """One run that looks up, cites and changes one loan after another."""
    messages = [user("I am MB00017. Please tidy my loans.")]
    for n in range(steps // 4):
        messages += [call("get_member", {"page": n}), result({"loans": [loan(n, 0), loan(n, 1)]})]
        messages += [call("get_loan", {"loan_id": loan(n, 0)}), result({"shelf": 7000 + n})]
        messages += [say(f"The book that you mean came from shelf {7000 + n}."), user("Yes.")]
        messages += [call(CHANGES[n % 4], {"loan_id": loan(n, 0)}), result("Done.")]
    return {"record_id": "long", "messages": messages, "final_label": 1}
