"""The smallest .xlsx files that a reader takes."""

import io
import zipfile
from xml.sax.saxutils import escape

OFFICE = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{OFFICE}/spreadsheetml/2006/main" xmlns:r="{OFFICE}/officeDocument/2006/relationships"'


def cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, bool):
        return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'


def sheet(rows, more_rows="", merged=None):
    data = "".join(
        f'<row r="{number}">'
        + "".join(cell(f"{letter}{number}", value) for letter, value in zip("ABCDEFGH", row, strict=False))
        + "</row>"
        for number, row in enumerate(rows, 1)
    )
    merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
    return f"<worksheet {MAIN}><sheetData>{data}{more_rows}</sheetData>{merges}</worksheet>"


def workbook(hidden=(), **sheets):
    def relationships(kind, targets):
        items = "".join(
            f'<Relationship Id="{name}" Type="{OFFICE}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
            for name, target in targets.items()
        )
        return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{items}</Relationships>'

    listed = "".join(
        f'<sheet name="{name}" sheetId="{number}" state="{"hidden" if name in hidden else "visible"}" r:id="{name}"/>'
        for number, name in enumerate(sheets, 1)
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", relationships("officeDocument", {"book": "xl/workbook.xml"}))
        archive.writestr("xl/workbook.xml", f"<workbook {MAIN}><sheets>{listed}</sheets></workbook>")
        targets = {name: f"worksheets/{name}.xml" for name in sheets}
        archive.writestr("xl/_rels/workbook.xml.rels", relationships("worksheet", targets))
        for name, content in sheets.items():
            archive.writestr(f"xl/{targets[name]}", content)
    return buffer.getvalue()
