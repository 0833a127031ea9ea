"""The flags that spread a command over a Ray cluster."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from misstep.cli.flags import FlagGroup

if TYPE_CHECKING:
    from misstep.grading.executors.ray.spread import Cluster

_FLAGS = {
    "ray": Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Spread the work over a Ray cluster: HOST:PORT, auto, or local to start one.",
        ),
    ],
    "ray_workers": Annotated[
        int | None,
        Option(min=1, metavar="N", help="Each loads the model once.  [default: as many as fit]"),
    ],
}


def _cluster(ray: str | None = None, ray_workers: int | None = None) -> "Cluster":
    from misstep.grading.executors.ray.spread import Cluster

    return Cluster(ray, ray_workers)


RAY_OPTIONS = FlagGroup(_FLAGS, _cluster)
