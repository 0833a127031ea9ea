"""Expected failures. Each message says what is wrong, where, and what to do."""


class MisstepError(Exception):
    """Wrong usage or unreadable input: the command cannot go on."""


class RecordError(MisstepError):
    """One record cannot be read. It is skipped and the rest go on."""


class IdleSessionError(RecordError):
    """A session was opened and closed with no reply. In a folder of them, that is no fault."""


class UnscoredError(MisstepError):
    """A judge has no verdict for one record. It is left unscored and the rest go on."""


class WindowTooSmallError(UnscoredError):
    """What a judge must read at once does not fit its model's window."""


class FatalServiceError(MisstepError):
    """No later call can succeed (a bad key, spent credit), so the job stops at once."""


class CostLimitError(MisstepError):
    """The next call could pass the cost limit. Calls in flight finish, and no more start."""


class DeferredError(MisstepError):
    """A batch's reply is not in yet. That is no failure, so nothing may be decided without it."""


def check_above_zero(**flags: float | None) -> None:
    """Each is a flag's value, under its keyword. One that is not set passes."""
    for name, value in flags.items():
        if value is not None and not value > 0:
            raise MisstepError(f"--{name.replace('_', '-')} must be above 0, not {value}")


def check_format(
    what: object, found: object, newest: int, error: type[MisstepError] = MisstepError
) -> None:
    """Refuse a newer stored format. Check before decoding, or its changes pass for damage."""
    if isinstance(found, int) and found > newest:
        raise error(
            f"{what} has format {found}, and this Misstep reads up to {newest}: upgrade Misstep"
        )


def missing_extra(need: str, extra: str) -> str:
    """The project is installed from its source, so a command with its name would find nothing."""
    return f'{need}: run pip install ".[{extra}]" in a clone of Misstep'
