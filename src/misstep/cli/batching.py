"""The flags that take a judge's replies from a batch, and what a command does under them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from misstep.cli.flags import FlagGroup
from misstep.cli.output import Exit, print_json, tell
from misstep.core.errors import MisstepError
from misstep.judges.base import Judge, JudgeOptions

if TYPE_CHECKING:
    from misstep.grading.executors.batch.rounds import Rounds
    from misstep.grading.folder import RunFolder
    from misstep.models.meter import Meter

_SERVICE_FLAG = {
    "batch": Annotated[
        bool | None,
        Option(
            "--batch/--no-batch",
            help="Use the service's batches, at half price. Run again to collect.",
        ),
    ]
}
_FILE_FLAGS = {
    "write_requests": Annotated[
        Path | None,
        Option(metavar="FILE", help="Call nothing: write the requests in OpenAI's batch form."),
    ],
    "read_replies": Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Call nothing: take replies from a batch's output. Repeatable."
        ),
    ],
}


class Batching:
    """With none of the flags, a judge is loaded and asked as usual."""

    def __init__(
        self,
        batch: bool = False,
        write_requests: Path | None = None,
        read_replies: list[Path] | None = None,
    ) -> None:
        self.batch, self.write_requests = batch, write_requests
        self.read_replies = read_replies or []
        self.is_on = bool(batch or write_requests or read_replies)
        self._rounds: Rounds | None = None
        if batch and (write_requests or read_replies):
            raise MisstepError(
                "--batch sends and collects by itself: give it, or --write-requests and "
                "--read-replies"
            )
        for path in self.read_replies:
            if path.is_dir() or not path.exists():
                raise MisstepError(f"--read-replies {path}: no such file")

    def load_judge(self, spec: str, options: JudgeOptions, meter: "Meter") -> Judge:
        if not self.is_on:
            from misstep.judges.registry import load_judge

            return load_judge(spec, options, meter)
        from misstep.grading.executors.batch.rounds import Rounds, Route

        route = Route(self.batch, self.write_requests, self.read_replies)
        self._rounds = Rounds(spec, options, meter, route)
        return self._rounds.judge

    def check_folder(self, path: Path) -> None:
        from misstep.grading.executors.batch.ledger import check_all_is_collected

        check_all_is_collected(path, self._rounds.clients if self._rounds and self.batch else ())

    def judge_folder(
        self,
        folder: "RunFolder",
        judge: Judge,
        meter: "Meter",
        concurrency: int,
        *,
        fresh: bool,
        as_json: bool = False,
    ) -> None:
        """Ends the command while a reply is still to come."""
        import asyncio

        from misstep.cli.judging import judge_folder
        from misstep.cli.progress import watched

        if not (rounds := self._rounds):
            judge_folder(folder, judge, meter, concurrency)
            return
        with watched(folder, meter, "verdicts", lambda: folder.is_loaded) as advance:
            asyncio.run(rounds.play(folder, concurrency, advance, tell, fresh=fresh))
        if rounds.waiting:
            how = "Run the same command later" if self.batch else "Give --read-replies FILE"
            if as_json:
                print_json({"waiting": rounds.waiting})
            else:
                print(
                    f"Waiting: {rounds.waiting:,} of {folder.counts()[0]:,} runs. {how} to go on."
                )
            has_only_written = self.write_requests and not self.read_replies
            raise typer.Exit(Exit.DONE if has_only_written else Exit.INCOMPLETE)


BATCH_SERVICE = FlagGroup(_SERVICE_FLAG, Batching)
BATCH_OPTIONS = FlagGroup(_SERVICE_FLAG | _FILE_FLAGS, Batching)
