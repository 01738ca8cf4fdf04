"""An e-mail: who wrote to whom and when, and the body that a mail program shows."""

import email.policy
import re
from collections.abc import Iterator
from typing import Any

from fr_hpc.errors import InputError
from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.records.streams import declared_encoding

_HEADERS = ("From", "To", "Cc", "Date")


def read(file: DocumentFile) -> Page:
    content = file.content().removeprefix(b"\xef\xbb\xbf").lstrip()
    message = email.message_from_bytes(content, policy=email.policy.default)
    if not message.keys():  # saved again by an editor, perhaps as UTF-16
        message = email.message_from_bytes(file.text().encode(), policy=email.policy.default)
    return Page("\n\n".join(filter(None, _message(message, file))), _subject(message))


def _subject(message: Any) -> str:
    return str(message["Subject"] or "").strip()


def _message(message: Any, file: DocumentFile) -> Iterator[str]:
    if subject := _subject(message):
        yield f"# {subject}"
    yield "\n".join(f"- {name}: {message[name]}" for name in _HEADERS if message[name])
    yield from _shown(message, file)


def _shown(part: Any, file: DocumentFile) -> Iterator[str]:
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield from _message(part.get_content(), file)
    elif kind == "multipart/alternative":  # the last is the richest; only it shows what is struck
        bodies = [p for p in part.iter_parts() if p.get_body(("html", "plain")) is not None]
        shown = ("\n\n".join(_shown(body, file)) for body in reversed(bodies))
        yield next(filter(str.strip, shown), "")
    elif part.is_multipart():
        for each in part.iter_parts():
            yield from _shown(each, file)
    elif kind not in ("text/plain", "text/html") or part.is_attachment():
        file.left_out.name("attachments", part.get_filename() or kind)
    elif kind == "text/html":
        yield read_html(_decoded(part, file), file.left_out).text
    elif part.get_param("format", "").lower() == "flowed":  # a space ends a wrapped line
        space = "" if part.get_param("delsp", "").lower() == "yes" else " "
        yield re.sub(r"(?<!^--) \n(?=.)>* ?", space, _decoded(part, file), flags=re.M).strip()
    else:
        yield _decoded(part, file).strip()


def _decoded(part: Any, file: DocumentFile) -> str:
    content, label = part.get_payload(decode=True), part.get_content_charset("us-ascii")
    encoding = declared_encoding(label) or label
    if label == "us-ascii":  # as in any file, Unicode comes before the user's setting
        is_unicode = content.decode(errors="ignore").encode() == content
        encoding = "utf-8" if is_unicode else file.encoding or "utf-8"
    try:
        return str(content.decode(encoding).replace("\r\n", "\n"))
    except (UnicodeDecodeError, LookupError):
        raise InputError(
            f"{file.path} is not {encoding}. Mend the charset that it declares or, if it has "
            "none, name its encoding, such as --encoding cp1252."
        ) from None
