"""Find and close the think block that a chat template leaves open."""

from ..thinking import without_thinking


def is_open(text: str) -> bool:
    """Whether what follows the text would be read as thinking."""
    return not without_thinking(text + "\0").endswith("\0")


def is_tag(token: str) -> bool:
    """Whether a token opens or closes a think block."""
    return without_thinking(f"a{token}b") in ("a", "b")


def opening_tag(text: str) -> str:
    """The tag of the block that is open at the text's end, or the empty string."""
    if not is_open(text):
        return ""
    start = max(place for place in range(len(text)) if is_open(text[place:]))
    return next(text[start:end] for end in range(start, len(text) + 1) if is_open(text[start:end]))


def closing(tag: str) -> str:
    """The text that ends the block which a tag such as `<think>` opens."""
    return f"\n{tag[0]}/{tag[1:]}\n\n"
