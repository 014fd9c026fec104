"""The Jinja templates, in which every value is escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from otelvoice.analysis._views.layout import Table, text_and_tone

FOLDER = Path(__file__).with_name("templates")

_environment = Environment(
    loader=FileSystemLoader(FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["text_and_tone"] = text_and_tone
_environment.tests["table"] = lambda section: isinstance(section, Table)


def render(template: Path, **values: object) -> bytes:
    """The template may lie anywhere, and may extend those in `FOLDER`."""
    return _compiled(template).render(values).encode(errors="replace")


@cache
def _compiled(template: Path) -> Template:
    return _environment.from_string(template.read_text(encoding="utf-8"))
