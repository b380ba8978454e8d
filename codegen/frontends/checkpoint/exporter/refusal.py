"""The errors that are meant for the user."""


class Refusal(Exception):
    """Its text is the whole message."""


class Inexpressible(Exception):
    """Why a model cannot be exported faithfully, as a clause that follows its family's name."""


def one_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    text = " ".join(str(error).strip().split("\n\n")[0].split())
    return f"{type(error).__name__}: {text[:300]}"


def some_of(names: list[str]) -> str:
    shown = ", ".join(names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"
