"""An article in JATS XML, as PubMed Central and most publishers give it, by way of HTML."""

import html
import re
from typing import Any

from lxml import etree

from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.text.english import word_set

_PARSER = etree.XMLParser(
    resolve_entities=False, encoding="utf-8", remove_comments=True, remove_pis=True
)
_MATHML = "{http://www.w3.org/1998/Math/MathML}"
_TAGS = {
    **{name: name for name in word_set("table thead tbody tfoot tr th td sup sub strike")},
    **dict.fromkeys(word_set("p fn fig caption disp-formula disp-quote statement aff"), "div"),
    **dict.fromkeys(word_set("table-wrap table-wrap-foot boxed-text verse-line attrib"), "div"),
    "list": "ul",
    "list-item": "li",
    "def-list": "dl",
    "term": "dt",
    "def": "dd",
    "preformat": "pre",
    "code": "pre",
    "break": "br",
    "row": "tr",
    "entry": "td",
}
_ATTRIBUTES = ("rowspan", "colspan", "linethickness")
_SECTIONS = word_set("sec abstract trans-abstract ack app glossary notes")
# The titles of cited papers and the reviewers' letters are not what the article says.
_NOT_SAID = word_set(
    "ref-list sub-article response object-id institution-id alt-text processing-meta"
)
_IN_FRONT = ("{*}aff", "{*}author-notes", "{*}abstract", "{*}funding-statement")
_LABEL = re.compile(r"<label>(.*?)</label>\s*((?:<(?:div|p)>\s*)*)", re.DOTALL)
_FIELDS = {
    "Subtitle": ".//{*}title-group/{*}subtitle",
    "Authors": ".//{*}contrib[@contrib-type='author']//{*}name",
    "Group": ".//{*}contrib/{*}collab",
    "Keywords": ".//{*}kwd",
    "Journal": ".//{*}journal-title",
    "Year": ".//{*}pub-date/{*}year",
    "DOI": ".//{*}article-id[@pub-id-type='doi']",
}


def read(file: DocumentFile) -> Page:
    root = etree.fromstring(file.text().lstrip().encode(), _PARSER)
    articles = list(root.iter("{*}article"))
    if not articles:
        raise ValueError("it holds no JATS article")
    for table in root.iter("{*}table-wrap"):
        if table.find(".//{*}table") is None:
            file.left_out.name("tables that are pictures", table.findtext("{*}label") or "one")
    # A label, such as "Table 1", opens the paragraph that follows it.
    markup = _LABEL.sub(r"\2\1 ", "".join(map(_article, articles)))
    page = read_html(markup, file.left_out)
    return page if len(articles) == 1 else Page(page.text)


def _article(article: Any) -> str:
    parts = []
    for front in article.iterfind("{*}front"):
        parts += [f"<h1>{_html(t, 1)}</h1>" for t in front.findall(".//{*}article-title")[:1]]
        for name, path in _FIELDS.items():
            values = dict.fromkeys(map(_words, front.iterfind(path)))
            parts += [f"<p>{name}: {html.escape(', '.join(values))}</p>"] * bool(values)
        parts += [_html(each, 1) for each in front.iter(*_IN_FRONT)]
    rest = [part for part in article if _name(part) != "front"]
    return "".join([*parts, *map(_rest, rest)])


def _rest(part: Any) -> str:
    """Text without a heading of its own must not stand under the section before it."""
    opens_bare = len(part) and _name(part[0]) not in _SECTIONS | _NOT_SAID
    names = {"body": "Text", "floats-group": "Tables and figures", "back": "Notes"}
    heading = f"<h2>{names[_name(part)]}</h2>" if opens_bare and _name(part) in names else ""
    return heading + _html(part, 1)


def _words(element: Any) -> str:
    parts = element.findall("{*}given-names") + element.findall("{*}surname")
    return " ".join("".join(part.itertext()).strip() for part in parts or [element])


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _html(element: Any, depth: int) -> str:
    if not (name := _name(element)):  # an entity such as &nbsp;, which HTML has too
        return str(element.text)
    if name in _NOT_SAID:
        return ""
    children = list(element)
    if name == "alternatives":  # the same as MathML, as TeX and as a picture
        children = [c for c in children if _name(c) in ("math", "table")][:1] or children
    depth += name in _SECTIONS
    inner = html.escape(element.text or "") + "".join(
        _html(child, depth) + html.escape(child.tail or "") for child in children
    )
    if name == "abstract" and element.find("{*}title") is None:
        return f"<h2>Abstract</h2>{inner}"
    if name == "title":
        is_heading = _name(element.getparent()) in _SECTIONS
        return f"<h{min(depth, 6)}>{inner}</h{min(depth, 6)}>" if is_heading else f"<p>{inner}</p>"
    if name == "label":
        return "" if _name(element.getparent()) in _SECTIONS else f"<label>{inner}</label>"
    if name == "xref" and element.get("ref-type") in ("bibr", "fn", "table-fn"):
        # In a link, a raised number is a note and no exponent.
        is_bare = re.fullmatch(r"[\d,–-]+|[a-z]", inner) and not _follows_bracket(element)
        return f"<a>{f'[{inner}]' if is_bare else inner}</a>"
    if name == "tex-math":
        return (
            inner.rpartition(r"\begin{document}")[2].partition(r"\end{document}")[0].strip("$ \n")
        )
    tag = name if element.tag.startswith(_MATHML) else _TAGS.get(name)
    kept = "".join(f' {k}="{html.escape(v)}"' for k, v in element.items() if k in _ATTRIBUTES)
    if tag == "br":
        return "<br>"
    return f"<{tag}{kept}>{inner}</{tag}>" if tag else inner


def _follows_bracket(element: Any) -> bool:
    previous = element.getprevious()
    before = element.getparent().text if previous is None else previous.tail
    is_listed = previous is not None and _name(previous) == "xref" and len(before or "") < 3
    return (before or "").endswith(("[", "(")) or is_listed or _name(element.getparent()) == "sup"
