"""The Jinja templates, in which every value is escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from otelvoice.analysis._views.layout import Table, text_and_tone

FOLDER = Path(__file__).with_name("templates")

_environment = Environment(
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["text_and_tone"] = text_and_tone
_environment.tests["table"] = lambda section: isinstance(section, Table)


def render(template: Path, **values: object) -> bytes:
    """The template may lie anywhere, and may use those beside it or in `FOLDER`."""
    compiled = _environment_of(template.parent).get_template(template.name)
    return compiled.render(values).encode(errors="replace")


def compile_templates(folder: Path) -> None:
    """So that a server's first page is as quick as the later ones."""
    environment = _environment_of(folder)
    for name in environment.list_templates(("html", "css")):
        environment.get_template(name)


@cache
def _environment_of(folder: Path) -> Environment:
    return _environment.overlay(loader=FileSystemLoader([folder, FOLDER]))
