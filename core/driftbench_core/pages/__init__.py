"""Self-contained HTML pages: their shared template and style."""

from .render import render_page

__all__ = ["render_page"]
