"""Prints docs/commands.md, from the commands themselves."""

from typer.main import get_command

from misstep.cli import BY_JOB, app

OPENING = """# Commands

Each command lists its flags and their defaults:

```sh
misstep diagnose --help
```

Results go to standard output, and progress and warnings to standard error. `make docs` writes \
this page.

| Exit status | Means |
|---|---|
| 0 | Done |
| 1 | A gate failed |
| 2 | Wrong usage, unreadable input, or a service that cannot be used |
| 3 | Finished, but some records were skipped or have no result yet |
| 130 | Interrupted |"""


def commands(command=None, name="misstep"):
    """Each command by its whole name."""
    command = command or get_command(app)
    if not hasattr(command, "commands"):
        return {name: command}
    found = (commands(each, f"{name} {word}") for word, each in command.commands.items())
    return {name: command for group in found for name, command in group.items()}


def page():
    groups, parts = get_command(app).commands, [OPENING]
    for job, words in BY_JOB.items():
        found = (pair for word in words for pair in commands(groups[word], word).items())
        lines = (f"- `{name}`: {command.get_short_help_str(200)}" for name, command in found)
        parts += [f"## {job}", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
