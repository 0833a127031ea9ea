"""The routes for accepting, rejecting and correcting a set's questions."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from misstep.probes.reviews import Decision, Edit, SetUnderReview, StaleEditError
from misstep.readers.scan import OnSkip
from misstep.review.replies import Body, parsed, refusal, reply


def question_routes(path: Path, person: Callable[[Request], str], on_skip: OnSkip) -> APIRouter:
    router = APIRouter(dependencies=[Depends(person)])
    under_review, lock = SetUnderReview(path, on_skip), Lock()

    @contextmanager
    def current(id: str | None = None) -> Iterator[SetUnderReview]:
        with lock:
            under_review.refresh()
            if id is not None and id not in under_review.questions:
                raise HTTPException(404, "This set has no such question. It may have been rebuilt.")
            yield under_review

    @router.get("/api/questions")
    def list_questions(
        state: Decision | None = None,
        task: str | None = None,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=0, le=1000)] = 50,
    ) -> Response:
        with current() as questions:
            ids = questions.matching(state, task)
            return reply(
                {
                    "total": len(ids),
                    "questions": [_row(questions, id) for id in ids[offset : offset + limit]],
                    "states": Counter(map(questions.decision, questions.matching(None, task))),
                    "tasks": {name: len(own) for name, own in questions.tasks.items()},
                }
            )

    @router.get("/api/question")
    def show_question(id: str, state: Decision | None = None, task: str | None = None) -> Response:
        with current(id) as questions:
            return reply(
                {
                    "id": id,
                    "question": questions.questions[id],
                    "review": _review(questions, id),
                    **questions.place(id, state, task)._asdict(),
                }
            )

    @router.put("/api/question")
    def decide(name: Annotated[str, Depends(person)], id: str, body: Body) -> Response:
        edit = parsed(body, Edit)
        with current(id) as questions:
            try:
                questions.decide(id, edit, name)
            except StaleEditError as error:
                return refusal(409, str(error), current=_review(questions, id))
            except OSError as error:
                return refusal(
                    503, f"Cannot write {questions.reviews.path.name}: {error.strerror}."
                )
            return reply(_review(questions, id))

    return router


def _row(questions: SetUnderReview, id: str) -> dict[str, Any]:
    question = questions.questions[id]
    if correction := questions.reviews.corrections.get(id):
        question = correction.applied_to(question)
    answer = ", ".join(question.right_answers)[:200]
    return {"id": id, "task": question.task, "answer": answer, "state": questions.decision(id)}


def _review(questions: SetUnderReview, id: str) -> dict[str, Any]:
    latest = questions.reviews.latest.get(id)
    blank = {"decision": "undecided", "correction": None, "note": "", "by": None, "at": None}
    fields = {name: getattr(latest, name) for name in blank} if latest else blank
    set_aside = None if fields["correction"] else questions.reviews.corrections.get(id)
    return {**fields, "set_aside": set_aside, "revision": questions.reviews.revisions[id]}
