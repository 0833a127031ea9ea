from misstep.core import jsonio
from misstep.labelling.store import ReviewStore
from misstep.masking import Masker
from misstep.review.catalogue import Catalogue
from misstep.review.runs import Views
from tests.labels.reviews import run


def test_a_draw_made_while_runs_are_listed_is_the_one_made_afterwards(tmp_path):
    catalogue, ids = Catalogue(Masker()), [f"run-{number}" for number in range(200)]
    for id in ids:
        catalogue.add(id, jsonio.dumps(run(id)), {})
    catalogue.shuffle("seed")
    with ReviewStore.open(tmp_path, create=True) as store:
        views = Views(store, Masker())
        early = views.draw(catalogue, "early", "random", None)
        assert catalogue.find(ids[-1]).steps == 3
        assert len(catalogue.entries) < len(ids) / 2
        catalogue.complete(ids, "seed")
        assert views.draw(catalogue, "late", "random", None) == early
    assert list(catalogue.entries) == ids
