import pytest

from tests.browser import watched_page
from tests.report.scenes import NASTY_RUNS, RUNS, grade


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return grade(tmp_path_factory.mktemp("shop"), [*RUNS, {"messages": "not a list"}])


@pytest.fixture(scope="session")
def nasty(tmp_path_factory):
    return grade(tmp_path_factory.mktemp("nasty"), NASTY_RUNS)


@pytest.fixture(scope="session")
def builtin(tmp_path_factory):
    return grade(tmp_path_factory.mktemp("builtin"), RUNS[:1], judge="builtin")


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened
