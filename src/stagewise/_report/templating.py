"""Fill the HTML templates, in which every value is escaped."""

import re
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

# A command of ours between backticks. Any other backtick is the user's text, and stays as it is.
COMMAND = re.compile(r"`(stagewise [^`]*)`")


def _with_commands(sentence: str) -> Markup:
    """Return a sentence as HTML, with its commands set as code."""
    return Markup(COMMAND.sub(r"<code>\1</code>", str(escape(sentence))))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("stagewise._report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters["with_commands"] = _with_commands
    return templates


def render(template: str, **values: Any) -> str:
    """Return the named template, filled with these values."""
    return _templates().get_template(template).render(**values)
