"""Self-contained HTML pages. Everything put into a template is escaped."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.outputs import SEAL, Kind, sealed


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def render_page(template: str, **values: Any) -> str:
    loader = PackageLoader("crossview", "templates")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template(template).render(**values)


def write_page(path: StrPath, kind: Kind, template: str, **values: Any) -> None:
    """Render a template to `path`, with a checksum by which an unedited page of this `kind` is recognised later."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(sealed(render_page(template, **values) + f"\n<!-- {SEAL} -->\n", kind.name))
