"""Internal: build HTML so that text is escaped unless it is an element."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS

STATUS_WORDS = {PASS: "passed", FAIL: "failed", NOT_CHECKED: "not checked"}
_SIGNS = {PASS: "\u2713", FAIL: "\u2715", NOT_CHECKED: "?"}


class Markup(str):
    """A string of HTML that is not escaped again."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Build an element. The name may carry classes, as in "td.number". Children are text, elements or iterables."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes), **attributes}
    pairs = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in given.items() if value)
    return Markup(f"<{name}{pairs}>" if name == "meta" else f"<{name}{pairs}>{_content(children)}</{name}>")


def document(title: str, style: str, *body: object) -> str:
    """Build a whole page, which may run no script and fetch nothing."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Markup(style)),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def table(name: str, titles: Iterable[object], rows: Iterable[Markup]) -> Markup:
    heads = (title if isinstance(title, Markup) else tag("th", title) for title in titles)
    return tag("div.sheet", tag(name, tag("thead", tag("tr", heads)), tag("tbody", rows)))


def sign(status: str, title: str = "") -> Markup:
    return tag(f"span.sign.{status}", _SIGNS[status], title=title, role="img", aria_label=STATUS_WORDS[status])


def _content(child: object) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_content, child))
    return "" if child is None else escape(str(child))
