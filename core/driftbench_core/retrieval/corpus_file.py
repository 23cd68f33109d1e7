"""A local corpus as a file: one page on each row."""

from pathlib import Path

from ..inputs.records import image_path, read_records, report
from ..text import replace_surrogates
from .local import Page

_COLUMNS = {"title": (), "snippet": ("text",), "source": ("domain",), "url": ("link",), "image": ("image_path",)}


def read_corpus(path: Path, encoding: str | None = None) -> list[Page]:
    pages, problems = [], []
    for place, fields in read_records(path, _COLUMNS, ["title"], encoding=encoding):
        try:
            if "title" not in fields:
                raise ValueError("no title")
            image = image_path(path, fields.pop("image"), confined=True) if "image" in fields else None
            pages.append(Page(**{name: replace_surrogates(str(value)) for name, value in fields.items()}, image=image))
        except ValueError as error:
            problems.append(f"{place}: {error}")
    report(path, problems)
    return pages
