"""Users' text in CSV files, kept from running as a formula."""

import re

# A spreadsheet runs a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def as_spreadsheet_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def from_spreadsheet_text(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
