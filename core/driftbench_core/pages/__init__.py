"""Render self-contained HTML pages. Whatever a template prints is escaped, and only our script may run."""

import base64
import hashlib
from typing import Any

import jinja2


def render_page(package: str, template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = lambda data, kind="image/jpeg": f"data:{kind};base64,{_base64(data)}"
    environment.filters["sha256"] = lambda text: _base64(hashlib.sha256(text.encode()).digest())
    return environment.get_template(template).render(values)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
