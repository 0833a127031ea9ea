"""The `misstep` command."""

import gc
import sys


def main() -> None:
    # Claude Code waits for this before every tool call, and the parser is most of its time.
    if sys.argv[1:] == ["guard", "hook"] and not sys.stdin.isatty():
        gc.disable()
        from misstep.adapters._claude_code import serve

        serve(sys.stdin.buffer.read())
        gc.freeze()
    else:
        from misstep import cli

        cli.main()


if __name__ == "__main__":
    main()
