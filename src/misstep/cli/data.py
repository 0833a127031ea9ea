from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

from misstep.cli import flags
from misstep.cli.output import print_json, tell
from misstep.core.errors import MisstepError

if TYPE_CHECKING:
    from misstep.datasets import DataSet

Names = Annotated[
    list[str] | None, Argument(metavar="[NAME]...", help="Data sets.  [default: all]")
]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def data(context: typer.Context, json: flags.Json = False) -> None:
    """List, download and verify the pinned data sets.

    They are kept in your cache, or in MISSTEP_CACHE_DIR. MISSTEP_DATA_MIRROR names another source.
    """
    if context.invoked_subcommand is None:
        list_sets(json=json)


@app.command("list")
def list_sets(names: Names = None, json: flags.Json = False) -> None:
    """Show each set's source, and which of its files are in the cache."""
    listed = [each.listing() for each in _chosen(names)]
    if json:
        print_json({"datasets": listed})
    else:
        print(*map(_as_text, listed), sep="\n\n")


@app.command()
def download(names: Names = None) -> None:
    """Fetch the files that are missing or damaged, and print each set's folder."""
    from misstep.datasets import fetch

    for each in _chosen(names):
        fetch(each, tell=tell)
        print(each.folder)


@app.command()
def verify(names: Names = None) -> None:
    """Check the files against their checksums. With no NAME, only the sets in the cache."""
    from misstep.datasets import verified

    listed, faulty = verified(names or [])
    print(*map(_as_text, listed), sep="\n\n")
    if faulty:
        raise MisstepError(
            f"files are missing or damaged: run `misstep data download {' '.join(faulty)}`"
        )


def _chosen(names: list[str] | None) -> "list[DataSet]":
    from misstep.datasets import DATASETS, dataset

    return [dataset(name) for name in names or DATASETS]


def _as_text(listing: dict[str, Any]) -> str:
    lines = ["{name}: {credit}\n  from {url}\n  in {folder}".format_map(listing)]
    for file in listing["files"]:
        size = "" if file["size"] is None else f"{file['size'] / 1e6:.1f} MB"
        lines.append(f"  {file['state']:<10}{size:>7}  {file['path']}")
    return "\n".join(lines)
