"""The `misstep` command."""

import gc
import sys


def main() -> None:
    # The agent waits for this at every event, and the parser is most of its time.
    if sys.argv[1:] == ["guard", "hook"] and not sys.stdin.isatty():
        gc.disable()
        from misstep.adapters.hooks import serve

        serve(sys.stdin.buffer.read())
        gc.freeze()
    else:
        from misstep import cli

        cli.main()


if __name__ == "__main__":
    main()
