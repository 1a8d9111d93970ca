"""What `display` sends, made safe: Jupyter trusts fresh output, and we don't trust the VM."""

import base64
import json
import re
from typing import Any, NoReturn

from agentcore_kernel.base.json_text import MOST_DEPTH, count_levels, readable

Bundle = dict[str, Any]

_STYLES = {
    "color", "background-color", "border", "border-collapse", "font-family", "font-size", "font-style",
    "font-weight", "padding", "text-align", "text-decoration", "white-space", "width",
}  # fmt: skip
_NAMESPACES = [(b"xmlns", b"http://www.w3.org/2000/svg"), (b"xmlns:xlink", b"http://www.w3.org/1999/xlink")]


def bundle(mime: str, data: bytes) -> Bundle:
    """Raises ValueError for data that is not of its type."""
    fallback = {"text/plain": f"<{mime}, {len(data):,} bytes>"}
    if mime in ("image/png", "image/jpeg"):
        return fallback | {mime: base64.b64encode(data).decode()}
    if mime == "image/gif":
        # Not every front end knows this type.
        return fallback | {mime: base64.b64encode(data).decode(), "text/html": _image("GIF", mime, data)}
    if mime == "image/svg+xml":
        # Some front ends put this type straight into the page, where its scripts would run.
        return fallback | {"text/html": _image("SVG", mime, _with_namespaces(data))}
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if mime == "text/html":
        return fallback | {mime: _sanitize(text)}
    if mime == "text/markdown":
        from markdown_it import MarkdownIt

        html = _sanitize(MarkdownIt().enable(["table", "strikethrough"]).render(text))
        # Without tags, links and dollar signs, the source is safe with any renderer.
        source_too = {} if re.search(r"[<$]|\][(:]", text) else {mime: text}
        return {"text/plain": text, "text/html": html} | source_too
    if mime == "application/json":
        return _json(text)
    raise ValueError("the type is unknown")


def _json(text: str) -> Bundle:
    try:
        value = json.loads(text, parse_constant=_refuse)
    except RecursionError:
        return {"text/plain": text}
    is_tree = 0 < len(count_levels(value)) <= MOST_DEPTH
    return {"text/plain": readable(value, allow_nan=False).encode().decode()} | (
        {"application/json": value} if is_tree else {}
    )


def _image(kind: str, mime: str, data: bytes) -> str:
    return f'<img alt="{kind} image" src="data:{mime};base64,{base64.b64encode(data).decode()}">'


def _with_namespaces(svg: bytes) -> bytes:
    """Inside a page an SVG needs none, but as an image it is blank without them."""
    if not (tag := re.search(rb"<svg(?=[\s/>])([^<>]*)", svg)):
        return svg
    missing = [b' %b="%b"' % pair for pair in _NAMESPACES if not re.search(pair[0] + rb"\s*=", tag[1])]
    return b"".join([svg[: tag.start(1)], *missing, svg[tag.start(1) :]])


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _sanitize(html: str) -> str:
    import nh3

    attributes = {**nh3.ALLOWED_ATTRIBUTES, "*": {"style", "title"}}
    safe = nh3.clean(
        html,
        attributes=attributes,
        clean_content_tags={"script", "style", "title"},
        attribute_filter=_filter_address,
        url_schemes={"http", "https", "mailto", "data"},
        filter_style_properties=_STYLES,
    )
    # A page would take what lies between two dollar signs for a formula.
    return f'<div class="mathjax_ignore tex2jax_ignore">{safe}</div>'


def _filter_address(tag: str, name: str, value: str) -> str | None:
    """Images may not make the browser send requests, and links may not point into Jupyter."""
    allowed = {"src": ("data:image/",), "href": ("http://", "https://", "mailto:", "#")}
    return value if value.startswith(allowed.get(name, "")) else None
