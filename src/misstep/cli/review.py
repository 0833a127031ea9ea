import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import tell


@flags.with_flags(masking=flags.MASKING)
def review(
    path: Annotated[
        Path,
        Argument(metavar="PATH", help="A run folder, logs, an earlier review or a question set."),
    ],
    *,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where labels are kept.  [default: PATH if a folder, else misstep-review]",
        ),
    ] = None,
    format: flags.InputFormat = None,
    verdicts: Annotated[
        list[str] | None,
        Option("--verdicts", metavar="VERDICTS", help="Another judge's verdicts. Repeatable."),
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, give --person.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8377,
    person: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Admit only these people, each by a secret link. Repeatable."),
    ] = None,
    new_link: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="As --person, but their old link stops working. Repeatable."),
    ] = None,
    open: Annotated[bool, Option(help="Open a browser, when started from a terminal.")] = True,
    masking: bool | tuple[str, ...],
) -> None:
    """Label, check and settle steps in the browser.

    A label is on disk before the page shows it as saved. Stop with Ctrl-C.
    """
    from misstep.cli.reading import Skips
    from misstep.review.access import is_loopback, people_for
    from misstep.review.server import Plan, address_of, listen, open_review, serve

    people = people_for(host, person or (), new_link or ())
    plan = Plan(path, out, format, verdicts or (), masking, people)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        opened = open_review(plan, Skips(), stack)
        address = address_of(listener, host)
        _announce(address, people.names, opened.links.new_tokens if opened.links else {})
        if not is_loopback(host):
            tell("warning: plain HTTP can be read on its way. Use a network that you trust, or TLS")
        tell(f"Work is saved in {opened.folder}. Stop with Ctrl-C.")
        if open and not people.names and sys.stdout.isatty():
            _open_browser(address)
        serve(opened, listener)


def _announce(address: str, people: list[str], tokens: Mapping[str, str]) -> None:
    print(f"{address}/")
    for name in people:
        known = "the same link as before (--new-link replaces it)"
        print(f"{name}: {f'{address}/join#{tokens[name]}' if name in tokens else known}")
    sys.stdout.flush()
    if tokens:
        tell("Each link is shown only this once, and goes on working after a restart.")


def _open_browser(address: str) -> None:
    import threading
    import webbrowser

    # With no display, a text browser would take over the terminal.
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
