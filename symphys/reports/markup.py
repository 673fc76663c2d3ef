"""The pieces of HTML that the sections of a report are made of."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import Any

from symphys.display import Table, abbreviated, html_of, png
from symphys.model.model import Model


def brief(blocks: Iterable[str | Table], model: Model | None) -> str:
    """The equations and the domain give each name in full."""
    return html_of(abbreviated(blocks, (*model.inputs, *model.quantities) if model else ()))


def banner(sentences: Iterable[str], tone: str, model: Model | None) -> str:
    """Set sentences apart, in the colour of a verdict."""
    return f'<div class="verdict {tone}">{brief(sentences, model)}</div>'


def image(figure: Any, description: str) -> str:
    source = embedded(png(figure), "image/png")
    return (
        f'<figure><img alt="{escape(description)}" src="{source}">'
        f"<figcaption>{escape(description)}.</figcaption></figure>"
    )


def embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
