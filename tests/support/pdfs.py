"""Small PDFs, written from their drawing commands."""

import io

import pypdf
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def words(x, y, text):
    return f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


def rule(x, y, to_x, to_y):
    return f"{x} {y} m {to_x} {to_y} l S "


def pdf_of(*pages):
    def names(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for commands in pages:
        page = writer.add_blank_page(800, 800)
        font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = names(Font=names(F=font))
        content = ContentStream(None, writer)
        content.set_data(commands.encode())
        page.replace_contents(content)
    writer.write(file)
    return file.getvalue()
