"""Word files, by way of HTML. What mammoth would drop or show wrongly is mended first."""

import io
import zipfile
from typing import Any

import mammoth
from lxml import etree

from fr_hpc.records.documents.boxes import TICKED
from fr_hpc.records.documents.equations import OFFICE_EQUATION, office_equation
from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.records.documents.markdown import title_of
from fr_hpc.records.documents.symbols import as_shown

_STYLE_MAP = """
p[style-name='Title'] => h1:fresh
p[style-name^='List Bullet'] => ul > li:fresh
p[style-name^='List Number'] => ol > li:fresh
p[style-name^='toc '] => !
strike => span
"""
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STRUCK = "struck-out passage"
_UNSEEN = {f"{_W}vanish": "hidden passage", f"{_W}strike": _STRUCK, f"{_W}dstrike": _STRUCK}
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)

Switches = dict[str, bool]  # whether each property of _UNSEEN is on, where it is set


def read(file: DocumentFile) -> Page:
    mended = _mended(zipfile.ZipFile(file.zipped()), file.left_out)
    html = mammoth.convert_to_html(mended, style_map=_STYLE_MAP, convert_image=lambda _: []).value
    # Word draws a ticked box with a cross.
    text = read_html(html if TICKED in html else html.replace("☒", TICKED), file.left_out).text
    return Page(text, title_of(text))


def _mended(archive: zipfile.ZipFile, left_out: LeftOut) -> io.BytesIO:
    styles, copy = _styles(archive), io.BytesIO()
    with zipfile.ZipFile(copy, "w") as written:
        for name in archive.namelist():
            content = b"" if "/media/" in name or "/embeddings/" in name else archive.read(name)
            if name.startswith(("word/document", "word/footnotes", "word/endnotes")):
                root = etree.fromstring(content, _PARSER)
                _write_symbols(root)
                _write_equations(root)
                _remove_unseen(root, styles, left_out)
                content = etree.tostring(root, encoding="utf-8")
            written.writestr(name, content)
    return copy


def _write_symbols(root: Any) -> None:
    for fonts in root.iterfind(f".//{_W}r/{_W}rPr/{_W}rFonts"):
        for text in fonts.getparent().itersiblings(f"{_W}t"):
            text.text = as_shown(text.text or "", fonts.get(f"{_W}ascii"))


def _write_equations(root: Any) -> None:
    for equation in list(root.iter(OFFICE_EQUATION)):
        run = etree.Element(f"{_W}r")
        text = etree.SubElement(run, f"{_W}t")
        text.text, parent = office_equation(equation), equation.getparent()
        if parent.tag == f"{OFFICE_EQUATION}Para":  # those that stand on lines of their own
            text.text = f" {text.text} "
            parent.addprevious(run)
        else:
            parent.replace(equation, run)


def _remove_unseen(root: Any, styles: dict[str, Switches], left_out: LeftOut) -> None:
    def of_style(element: Any, path: str) -> Switches:
        style = element.find(path)
        return {} if style is None else styles.get(style.get(f"{_W}val"), {})

    # mammoth drops tracked deletions by itself.
    left_out.count(_STRUCK, sum(len(deletion) > 0 for deletion in root.iter(f"{_W}del")))
    for prompt in list(root.iter(f"{_W}showingPlcHdr")):  # a form's field that wasn't filled in
        for text in prompt.getparent().getparent().iter(f"{_W}t"):
            text.text = ""
    previous = None
    for run in list(root.iter(f"{_W}r")):
        paragraph = next(run.iterancestors(f"{_W}p"), run)
        switches = of_style(paragraph, f"{_W}pPr/{_W}pStyle") if styles else {}
        switches = switches | of_style(run, f"{_W}rPr/{_W}rStyle") | _switches(run)
        reason = next((_UNSEEN[name] for name, is_on in switches.items() if is_on), None)
        if reason:
            # Word cuts one passage into many runs.
            left_out.count(reason, (reason, paragraph) != previous and bool(run.findtext(f"{_W}t")))
            run[:] = run.findall(f"{_W}fldChar")
        previous = reason, paragraph


def _styles(archive: zipfile.ZipFile) -> dict[str, Switches]:
    """Those that hide or strike, by themselves or through the style that they are based on."""
    if "word/styles.xml" not in archive.namelist():
        return {}
    root = etree.fromstring(archive.read("word/styles.xml"), _PARSER)
    styles = {style.get(f"{_W}styleId"): style for style in root.iter(f"{_W}style")}

    def inherited(name: str, below: tuple[str, ...]) -> Switches:
        if name not in styles or name in below:
            return {}
        base = styles[name].find(f"{_W}basedOn")
        above = {} if base is None else inherited(base.get(f"{_W}val"), (*below, name))
        return above | _switches(styles[name])

    return {name: switches for name in styles if (switches := inherited(name, ()))}


def _switches(element: Any) -> Switches:
    return {
        each.tag: each.get(f"{_W}val") not in ("0", "false", "off")
        for each in element.iterfind(f"{_W}rPr/*")
        if each.tag in _UNSEEN
    }
