"""Runs `python -m misstep` in a fork of a process that has already imported the slow libraries.

Nothing of Misstep is imported before the fork, so its own imports, start and exit are all real.
"""

import atexit
import gc
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from collections import deque
from importlib import import_module
from multiprocessing import connection
from pathlib import Path

_LIBRARIES = [
    *("anthropic.resources", "filelock", "genai_prices.data", "httpx2"),
    *("jinja2.sandbox", "json_repair", "jsonschema", "msgspec", "openai.resources", "re2"),
    *("rich.progress", "sklearn.feature_extraction.text", "sklearn.linear_model", "typer.main"),
]


class Forks:
    def __init__(self):
        # Taken now, so that no test's changes are there when the libraries are imported.
        self._environment = {"OMP_NUM_THREADS": "1"} | dict(os.environ)
        self._idle = deque()

    def can_run(self):
        """Not if a test has changed a variable that Python reads only as it starts."""
        names = [*os.environ, *self._environment]
        early = [name for name in names if name.startswith(("PYTHON", "LC_"))]
        return hasattr(os, "fork") and all(
            os.environ.get(name) == self._environment.get(name) for name in early
        )

    def run(self, arguments, timeout):
        # Two take turns, so that a command that is run twice meets two hash seeds.
        parent = self._idle.popleft() if len(self._idle) > 1 else _Parent(self._environment)
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("stdout", "stderr")]
            try:
                parent.link.send((arguments, dict(os.environ), Path.cwd(), streams))
                if not parent.link.poll(timeout):
                    raise subprocess.TimeoutExpired(arguments, timeout)
                status = parent.link.recv()
            except BaseException:
                parent.stop()
                raise
            self._idle.append(parent)
            texts = [path.read_text(encoding="utf-8") for path in streams]
        return subprocess.CompletedProcess(arguments, status, *texts)


class _Parent:
    def __init__(self, env):
        self.link, theirs = connection.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                cwd=Path(__file__).parent,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        atexit.register(self.stop)

    def stop(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _serve(link):
    """Fork for each request, and send back the exit status. Returns only in a fork."""
    gc.disable()
    for name in _LIBRARIES:
        import_module(name)
    gc.freeze()  # Or each fork's collector would copy every page by visiting it.
    gc.enable()
    while True:
        try:
            request = link.recv()
        except EOFError:
            sys.exit()
        if not (fork := os.fork()):
            link.close()
            return request
        link.send(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))


def _become_the_command(arguments, env, folder, streams):
    for number, path in enumerate(streams, start=1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, str(folder))
    sys.argv[1:] = arguments
    runpy.run_module("misstep", run_name="__main__", alter_sys=True)


def _main():
    status = None

    @atexit.register
    def skip_freeing_the_libraries():
        """Registered first, so it runs after the command's threads and exit handlers."""
        if isinstance(status, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    try:
        _become_the_command(*_serve(connection.Connection(int(sys.argv[1]))))
    except SystemExit as stop:
        status = stop.code
        raise


if __name__ == "__main__":
    _main()
