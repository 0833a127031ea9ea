import gc
import os
import signal
import ssl
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import missing

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Tests already run side by side, and threads that wait for a busy core spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the collector the libraries' millions of objects, which live to the end anyway."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """Files with few tests hold the slow ones. Begun first, they keep no worker waiting."""
    if hasattr(config, "workerinput"):
        sizes = Counter(item.path for item in items)
        items.sort(key=lambda item: sizes[item.path])


@pytest.fixture(scope="session", autouse=True)
def certificates_read_once():
    """Each HTTP client would parse SSL_CERT_FILE anew, which takes longer than most tests."""
    create, shared = ssl.create_default_context, cache(ssl.create_default_context)

    def context(*purpose, **sources):
        return (shared if sources.get("cafile") else create)(*purpose, **sources)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssl, "create_default_context", context)
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's keys or cache, or writes into the checkout."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MISSTEP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(pytestconfig):
    """The folder of public data sets."""
    named = os.environ.get("MISSTEP_TEST_DATA")
    folder = Path(pytestconfig.rootpath, named or "").resolve()
    if not named or not folder.is_dir():
        missing("set MISSTEP_TEST_DATA to the folder of public data sets (see CONTRIBUTING.md)")
    return folder


# No wider than a module: Playwright keeps an event loop running, which other tests must not meet.
@pytest.fixture(scope="module")
def browser():
    from tests.browser import chromium

    with chromium() as launched:
        yield launched
