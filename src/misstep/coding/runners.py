"""Runs of the tests, the build or a linter: known by their command, and read from their output."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from misstep.coding.shell import Command
from misstep.core.verdict import Quote
from misstep.core.words import TERMINAL_CODE, name_words, quote, word_set

Kind = Literal["tests", "build", "lint"]

_PROGRAMS: dict[Kind, frozenset[str]] = {
    "tests": word_set(
        "pytest py.test unittest nosetests jest vitest mocha rspec phpunit ctest tox"
    ),
    "build": word_set("tsc javac gcc g++ clang rustc webpack"),
    "lint": word_set(
        "ruff flake8 pylint mypy pyright eslint biome golangci-lint staticcheck rubocop shellcheck"
    ),
}
_TASK_RUNNERS = word_set(
    "npm pnpm yarn bun deno make just task cargo go mvn mvnw gradle gradlew dotnet swift mix rake"
)
_TASKS: dict[Kind, frozenset[str]] = {
    "tests": word_set("test tests nextest verify jest vitest"),
    "lint": word_set("lint clippy vet checkstyle spotless eslint"),
    "build": word_set("build compile package assemble check typecheck tsc"),
}
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh")
_TEST_SCRIPT = re.compile(r"(?:^|/)(?:(?:run_?)?tests?|test_\w+|\w+_test)(?:\.py|\.sh|\.js)?$")
_NO_RUN = word_set("--version --help -h --collect-only --co --listTests --no-run install add")

_FILTERS = word_set(
    "-k -m -t -run --run -g --grep --testNamePattern --testPathPattern --testPathPatterns --tests "
    "--test --lib --doc --bin --package -pl -Dtest --lf --last-failed --onlyChanged --changed "
    "--filter --workspace-filter -short"
)
_EXCLUSION = re.compile(
    r"(?:^| )(?:--deselect|--ignore(?:-glob)?|--?skip|--exclude(?:-tag)?|--testPathIgnorePatterns"
    r"|-DskipTests|-Dmaven\.test\.(?:skip|failure\.ignore)|-Dtest=\S*!)(?![\w-]*-d)"
    r"|(?:^| )-[km] .*\bnot\b|\(\?!"
)
_TAKES_A_VALUE = word_set(
    "-W -n -c -o -p -j -f -C --tb --parallel --settings --config --reporter --maxfail "
    "--timeout -timeout -count --features --verbosity --cov --rootdir --target --test-threads"
)
# A short option means one thing to these programs and another to pytest.
_LONG_OPTIONS = {
    ("cargo", "-p"): "--package",
    ("gradle", "-x"): "--exclude",
    ("mvn", "-s"): "--settings",
}
_EVERYTHING = word_set(". ./... ... test tests spec src run discover check all")

_SUMMARY = re.compile(
    r"^(?:"
    r"[= ]*(?:tests finished: )?(?:\d+ [a-z ]+, )*\d+ (?:passed|failed|errors?)\b.{0,120}"
    r"(?: in [\d.]+ ?s|,$)|\d+ (?:failed|passed)$"  # pytest
    r"| *Tests:? +\d+ (?:passed|failed|skipped)"  # Jest and Vitest
    r"| *\d+ (?:passing|failing|pending)(?: \(|$)"  # Mocha
    r"|test result: | *Summary \[.{0,20}\] \d+"  # Cargo
    r"|\d+ tests? completed"  # Gradle
    r").*",
    re.MULTILINE,
)
_MAY_COUNT = re.compile(r"\d (?:pass|fail|test)|--- FAIL|Tests run")
_COUNT = re.compile(r"(\d{1,7}) (pass|fail|error|exception|skipped|ignored|pending|tests? comp)")
_COUNTED = {
    "pass": "passed",
    **dict.fromkeys(("fail", "erro", "exce"), "failed"),
    **dict.fromkeys(("skip", "igno", "pend"), "skipped"),
    "test": "completed",
}
_UNITTEST = re.compile(r"^Ran (\d{1,7}) tests? in .*\s+(OK|FAILED)?(?: \((.*)\))?", re.MULTILINE)
_MAVEN = re.compile(
    r"Tests run: (\d{1,7}), Failures: (\d{1,7}), Errors: (\d{1,7}), Skipped: (\d{1,7})"
)
_GO = re.compile(r"^--- (PASS|FAIL|SKIP): ", re.MULTILINE)
_FAILURE = re.compile(
    r"^\W{0,3}(?:FAIL(?:ED)?\b|ERROR(?::| collecting|\])|error(?:\[E\d+\])?:|panic:|npm (?:ERR!"
    r"|error)"
    r"|make(?:\[\d+\])?: \*\*\*|Found [1-9]\d* errors?|ELIFECYCLE|Failed to compile|error during"
    r"|Test (?:Suites:|Files) +[1-9]\d* failed|(?:\w+\] )?BUILD FAIL|fail [1-9]|[1-9]\d* issues?:"
    r"|Traceback \(most|\d+ problems? \([1-9]).*|^.{0,200}\berror TS\d+:.*",
    re.MULTILINE,
)
_DIAGNOSTIC = re.compile(
    r"^(?:vet: )?[\w./-]+\.\w{1,4}:\d+:(?:\d+:)? (?!warn|note).*", re.MULTILINE
)
_SUCCESS = re.compile(
    r"^\W{0,3}(?:ok\s+\S+\s+[\d(]|PASS\b|OK$|(?:\w+\] )?BUILD SUCCESS|All checks passed|Success: no"
    r"|Finished .{0,60} in|0 issues|fail 0|[Cc]ompiled successfully|built in \d).*",
    re.MULTILINE,
)
_FAILED_TEST = re.compile(
    r"^(?:(?:FAILED|ERROR) \S+?::(?:\w+::)?|(?:FAIL|ERROR): | *--- FAIL: |_{3,} (?:\w+\.)?(?=test)"
    r"|test (?:\w+::)*(?=\w+ \.\.\. FAILED)|---- (?:\w+::)*|\[ERROR\] +(?:\w+\.)+"
    r"|\w+ > (?=.* FAILED))"
    r"(\w+)|^ *(?:[\u25cf\u2715\u00d7]|FAIL .* >) (?:.* [\u203a>] )?(.+?)(?: \(?\d+ ?ms\)?)?$",
    re.MULTILINE,
)
_LONGEST_READ = 30_000


@dataclass(slots=True)
class Verification:
    """One run of the tests, the build or a linter."""

    kind: Kind
    command: str
    scope: frozenset[str] = frozenset()
    """The files, names and filters that narrow it. Empty if it covers everything."""
    excludes: bool = False
    """It is told to leave tests out."""
    step: int = 0
    result: int | None = None
    """The message that holds its output."""
    passed: bool | None = None
    """None if the log does not show how it ended."""
    counts: dict[str, int] = field(default_factory=dict)
    """Tests that `passed`, `failed` and were `skipped`, where the output counts them."""
    summary: str = ""
    """The line of the output that tells the result."""
    output: str = ""

    @property
    def is_filtered(self) -> bool:
        return self.excludes or any(part.startswith(("-k", "-run", "-t=")) for part in self.scope)

    @property
    def failed_tests(self) -> set[str]:
        return {name or title for name, title in _FAILED_TEST.findall(self.output)}

    @property
    def shows_failed_tests(self) -> bool:
        """Tests ran and failed, where a runner that is missing or misused runs none."""
        return bool(self.counts.get("failed") or "FAIL" in self.output or self.failed_tests)

    def quoted(self) -> Quote:
        if self.summary and self.result is not None:
            return quote(self.result, self.summary)
        return quote(self.step, self.command)

    def covers(self, other: "Verification") -> bool:
        """Whether it runs all that the other does, as far as their commands tell."""
        if self.kind != other.kind or (self.excludes and not other.excludes):
            return False
        if not self.scope or self.scope == other.scope:
            return True
        if any(part.startswith("-") for part in self.scope - other.scope):
            return False
        targets = [part for part in other.scope if not part.startswith("-")]
        return bool(targets) and all(target.startswith(tuple(self.scope)) for target in targets)

    def read(self, output: str, status: bool | None) -> None:
        """A summary outranks the exit status, which a pipe or a wrapper may have replaced."""
        half = _LONGEST_READ // 2
        text = output if len(output) <= _LONGEST_READ else f"{output[:half]}\n{output[-half:]}"
        self.output = text = TERMINAL_CODE.sub("", text).replace("\r\n", "\n")
        self.counts, self.summary = _counts(text) if self.kind == "tests" else ({}, "")
        if self.counts.get("failed"):
            self.passed = False
            return
        if self.kind != "tests" and status is None and _counts(text)[0]:
            # The output is that of the tests in the same line.
            return
        failure = _last(_FAILURE, text)
        if self.kind != "tests":
            failure = failure or _last(_DIAGNOSTIC, text)
        # Tests that pass may print errors, and tracebacks, on purpose.
        if self.counts and not re.search(r"FAIL\b|failed$|failed[ ,]", failure):
            self.passed = True
        elif status is not None:
            self.passed, self.summary = status, _last(_SUCCESS, text) if status else failure
        else:
            self.summary = failure or _last(_SUCCESS, text)
            self.passed = not failure if self.summary else None


def verification_by(command: Command) -> Verification | None:
    program, args = posixpath.basename(command.program), command.args
    if not _NO_RUN.isdisjoint(args[:2]):
        return None
    script = next((word for word in args if not word.startswith("-")), None)
    if script and _INTERPRETER.fullmatch(program) and not command.has("-c", "-e"):
        program, args = posixpath.basename(script), args[args.index(script) + 1 :]
    kind: Kind | None = next((k for k, names in _PROGRAMS.items() if program in names), None)
    own: list[str] = []
    if program in _TASK_RUNNERS or program == "manage.py":
        kind, args, own = _task(program, args)
    elif not kind and command.program != "test" and _TEST_SCRIPT.search(program):
        # A single file of tests covers only itself. The shell's own `test` compares strings.
        kind, own = "tests", [program] * (program.startswith("test_") or "_test." in program)
    if not kind or (program == "ruff" and "format" in args):
        return None
    args = [_LONG_OPTIONS.get((program.removesuffix("w"), word), word) for word in args]
    excludes = kind == "tests" and bool(_EXCLUSION.search(" ".join(args)))
    return Verification(kind, command.text, frozenset([*own, *_narrowing(args)]), excludes)


def verification_in(output: str, command: Command) -> Verification | None:
    """A script of any name has run tests if it prints a runner's summary."""
    if not _MAY_COUNT.search(output[-600:]) or not _counts(output[-_LONGEST_READ:])[0]:
        return None
    return Verification("tests", command.text, frozenset(command.operands))


def _task(program: str, args: list[str]) -> tuple[Kind | None, list[str], list[str]]:
    """Its kind, the arguments that follow it, and its name if that narrows it, as `test:unit`."""
    tasks = [word for word in args if not word.startswith("-") and "=" not in word][:3]
    for kind, names in _TASKS.items():
        for task in tasks[: 1 if program in ("go", "cargo") else 3]:
            if not names.isdisjoint(words := name_words(task)) and "/" not in task:
                rest = [word for word in args if word not in tasks[: tasks.index(task) + 1]]
                is_part = kind == "tests" and not {*words} <= {*names, "all", "ci", "run"}
                return kind, rest, [task] * is_part
    return "build" if program == "make" and not tasks else None, [], []


def _narrowing(args: list[str]) -> list[str]:
    found, words = [], iter(args)
    for word in words:
        option, equals, _ = word.partition("=")
        if option in _FILTERS and word != "--run":
            takes_none = equals or option in ("--lib", "--doc", "--lf", "--last-failed", "-short")
            found.append(word if takes_none else f"{word}={next(words, '')}")
        elif word in _TAKES_A_VALUE or (_EXCLUSION.match(word) and not equals):
            next(words, None)
        elif (
            not word.startswith("-") and word.rstrip("/") not in _EVERYTHING and not word.isdigit()
        ):
            found.append(word.removeprefix("./").removesuffix("..."))
    return found


def _counts(text: str) -> tuple[dict[str, int], str]:
    counts: Counter[str] = Counter()
    lines = [line.strip("= ") for line in _SUMMARY.findall(text)]
    for number, word in _COUNT.findall(" ".join(lines)):
        counts[_COUNTED[word[:4]]] += int(number)
    if completed := counts.pop("completed", 0):
        counts["passed"] = completed - counts["failed"] - counts["skipped"]
    for found in _UNITTEST.finditer(text):
        details = dict(re.findall(r"(?:^|, )(failures|errors|skipped)=(\d{1,7})", found[3] or ""))
        skipped = int(details.pop("skipped", 0))
        failed = sum(map(int, details.values()))
        if found[2]:
            counts.update(
                passed=max(int(found[1]) - failed - skipped, 0), failed=failed, skipped=skipped
            )
            lines.append(found[0])
    if maven := list(_MAVEN.finditer(text)):
        run, failures, errors, skipped = map(int, maven[-1].groups())
        counts.update(
            passed=run - failures - errors - skipped, failed=failures + errors, skipped=skipped
        )
        lines.append(maven[-1][0])
    for word in _GO.findall(text):
        counts[_COUNTED[word.lower()]] += 1
    lines = lines or re.findall(r"^--- (?:PASS|FAIL): .*", text, re.MULTILINE)
    telling = [line for line in lines if re.search(r"[1-9]\d* (?:fail|error)|FAIL", line)] or lines
    return dict(+counts), telling[-1] if telling else ""


def _last(pattern: re.Pattern[str], text: str) -> str:
    *_, last = "", *pattern.findall(text)
    return str(last).strip()
