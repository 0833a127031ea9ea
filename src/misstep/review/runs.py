"""Labelling runs: the routes, whose names and fields are public, and what each person is shown."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.labels import first_error
from misstep.core.trajectory import Trajectory, exchanges
from misstep.core.verdict import Verdict
from misstep.judges.builtin.dependents import dependents
from misstep.labelling import editing
from misstep.labelling.editing import DONE, Standings, State, is_locked
from misstep.labelling.queues import Queue
from misstep.labelling.store import Exposure, ReviewStore
from misstep.masking import Masker
from misstep.pages.packing import facts_of
from misstep.review.catalogue import Catalogue, Entry, Loader
from misstep.review.replies import Body, parsed, reply

_MOST_ROWS = 1000

_Filter = Literal["all", State]


class _Draw(Struct):
    queue: Queue = "random"
    after: str | None = None


class _Found(NamedTuple):
    catalogue: Catalogue
    entry: Entry

    def as_edited(self, edit: editing.Edit) -> Trajectory:
        if edit.digest not in (None, self.entry.digest):
            raise HTTPException(410, "this run's text has changed since you opened it")
        return self.catalogue.run(self.entry.record_id)


class _Finder:
    """Waits for runs that are still being read, without holding a thread."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    async def queued(self, queue: Queue) -> Catalogue:
        await self._wait(lambda: queue in self._loader.catalogue.orders)
        if queue not in (catalogue := self._loader.catalogue).orders:
            raise HTTPException(400, f"these judges' verdicts give no {queue} queue")
        return catalogue

    async def one(self, id: str) -> _Found:
        await self._wait(lambda: self._loader.catalogue.find(id))
        catalogue = self._loader.catalogue
        if (entry := catalogue.find(id)) is None:
            raise HTTPException(404, "there is no run with this id")
        return _Found(catalogue, entry)

    async def _wait(self, enough: Callable[[], object]) -> None:
        while not (enough() or self._loader.loaded.is_set()):
            if self._loader.stopping.is_set():
                raise HTTPException(503, "the server is stopping")
            await asyncio.sleep(0.05)
        if self._loader.failure:
            raise HTTPException(503, "the runs could not be read")


def run_routes(
    store: ReviewStore, loader: Loader, masker: Masker, person: Callable[[Request], str]
) -> APIRouter:
    router, finder, views = APIRouter(prefix="/api"), _Finder(loader), Views(store, masker)

    async def named(request: Request) -> str:
        return person(request)

    # The name comes first in every route, so that a stranger learns nothing, not even an id.
    who, one = Depends(named), Depends(finder.one)

    @router.get("/progress")
    def progress(name: Annotated[str, who]) -> Response:
        return reply(views.progress(loader.catalogue, name))

    @router.get("/runs")
    def runs(
        name: Annotated[str, who],
        state: _Filter = "all",
        q: str = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=0, le=_MOST_ROWS)] = 100,
    ) -> Response:
        return reply(views.listing(loader.catalogue, name, state, q, slice(offset, offset + limit)))

    @router.post("/next")
    async def next_run(name: Annotated[str, who], body: Body) -> Response:
        draw = parsed(body, _Draw)
        catalogue = await finder.queued(draw.queue)
        id = await run_in_threadpool(views.draw, catalogue, name, draw.queue, draw.after)
        return reply({"id": id})

    @router.get("/run")
    def run(
        name: Annotated[str, who], found: Annotated[_Found, one], suggestions: bool = False
    ) -> Response:
        return reply(views.open(*found, name, suggestions=suggestions))

    @router.put("/labelling")
    def label(name: Annotated[str, who], found: Annotated[_Found, one], body: Body) -> Response:
        edit = parsed(body, editing.LabellingEdit)
        return reply(editing.save_labelling(store, found.as_edited(edit), name, edit))

    @router.get("/settlement")
    def settlement(name: Annotated[str, who], found: Annotated[_Found, one]) -> Response:
        digest = found.entry.digest
        return reply(editing.finished_work(store, digest, name)._asdict() | {"digest": digest})

    @router.put("/settlement")
    def settle(name: Annotated[str, who], found: Annotated[_Found, one], body: Body) -> Response:
        edit = parsed(body, editing.SettlementEdit)
        return reply(editing.save_settlement(store, found.as_edited(edit), name, edit))

    return router


class Views:
    """One person's view of the runs: their list, their progress, their next run, and a run."""

    def __init__(self, store: ReviewStore, masker: Masker) -> None:
        self._store = store
        self._masker = masker
        self._standings = Standings(store)
        self._last_drawn: dict[tuple[str, Queue], Entry] = {}

    def listing(
        self, catalogue: Catalogue, person: str, wanted: _Filter, text: str, page: slice
    ) -> dict[str, Any]:
        states = {digest: each.state for digest, each in self._standings.of(person).items()}
        entries = list(catalogue.entries.values())
        if wanted != "all":
            allowed = DONE if wanted == "finished" else (wanted,)
            entries = [each for each in entries if states.get(each.digest, "todo") in allowed]
        if text := text.strip().lower():
            entries = [
                e for e in entries if text in f"{e.id} {e.name} {e.task_id} {e.task}".lower()
            ]
        rows = [
            {
                "id": entry.id,
                "name": entry.name,
                "task_id": entry.task_id,
                "title": catalogue.title(entry),
                "steps": entry.steps,
                "state": states.get(entry.digest, "todo"),
            }
            for entry in entries[page]
        ]
        return {"total": len(entries), "runs": rows}

    def progress(self, catalogue: Catalogue, person: str) -> dict[str, Any]:
        finished = [
            (entry, standing)
            for digest, standing in self._standings.of(person).items()
            if standing.state in DONE and (entry := catalogue.by_digest.get(digest))
        ]
        judge = next(iter(list(catalogue.judges)), "")
        pairs = [(own.labels, e.verdicts[judge]) for e, own in finished if judge in e.verdicts]
        steps = sum(len(labels) for labels, _ in pairs)
        alike = sum(len(labels.items() & said.step_labels.items()) for labels, said in pairs)
        same_first = sum(first_error(labels) == said.first_error for labels, said in pairs)
        agreement = steps and {
            "name": judge,
            "steps": steps,
            "step_agreement": alike / steps,
            "runs": len(pairs),
            "first_error_agreement": same_first / len(pairs),
        }
        return {
            "total": len(catalogue.stored),
            "finished": len(finished),
            "disputes": sum(standing.state == "disputed" for _, standing in finished),
            "judge": agreement or None,
        }

    def draw(
        self, catalogue: Catalogue, person: str, queue: Queue, after: str | None
    ) -> str | None:
        """The first unfinished run in the queue or, after one that it gave, the next."""
        order, standings = catalogue.orders[queue], self._standings.of(person)
        last = self._last_drawn.get((person, queue))
        if last and last.id == after and last.record_id in order:
            place = order.index(last.record_id)
            order = order[place + 1 :] + order[:place]
        passed, drawn = [], None
        for entry in map(catalogue.entry, order):
            if entry.digest in standings and standings[entry.digest].state in DONE:
                passed.append(entry.digest)
            elif entry.id != after:
                drawn = entry
                break
        with self._store.transaction():
            if queue == "random":
                # Left out, runs that were labelled for being doubtful would bias the sample.
                for digest in set(passed) - self._store.drawn_at_random(person):
                    self._store.expose(digest, person, Exposure("random"))
            if drawn is None:
                return None
            sampled = self._store.exposure(drawn.digest, person).sampled
            if queue == "random" or not (sampled or drawn.digest in standings):
                self._store.expose(drawn.digest, person, Exposure(queue))
        self._last_drawn[person, queue] = drawn
        return drawn.id

    def open(
        self, catalogue: Catalogue, entry: Entry, person: str, *, suggestions: bool
    ) -> dict[str, Any]:
        run = catalogue.run(entry.record_id)
        shown, _ = self._masker.pair(run, Verdict())
        verdicts = None
        if suggestions and entry.verdicts:
            self._store.expose(entry.digest, person, Exposure(saw_suggestions=True))
            verdicts = {
                judge: self._masker.pair(run, verdict)[1].to_dict()
                for judge, verdict in entry.verdicts.items()
            }
        work = self._store.work(entry.digest)
        mine = work.of(person)
        return {
            "id": entry.id,
            "digest": entry.digest,
            "run": _transcript(shown) | {"name": entry.name, "title": catalogue.title(entry)},
            "steps": run.steps,
            "dependents": dependents(run),
            "mine": mine if mine and mine.by == "person" else None,
            "locked": is_locked(work, person),
            "suggestions": verdicts,
        }


def _transcript(run: Trajectory) -> dict[str, Any]:
    """What `transcript.js` draws. The log's own labels, answers and rewards are not in it."""
    messages: list[dict[str, Any]] = [
        {
            "role": message.role,
            "text": message.content,
            "calls": [],
            "reasoning": message.reasoning,
            "name": message.name,
            "failed": message.is_error,
            "guessed": message.guessed,
            "state": message.session_state,
            "source": message.source if message.role == "assistant" else None,
        }
        for message in run.messages
    ]
    for step, call, result in exchanges(run.messages):
        name, arguments = call.function.name, call.function.arguments
        messages[step]["calls"].append({"name": name, "arguments": arguments, "result": result})
    tools = jsonio.dumps([tool.function for tool in run.tools]).decode() if run.tools else None
    return {"messages": messages, "tools": tools, "facts": facts_of(run)}
