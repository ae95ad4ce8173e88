"""The information sets. A model is ranked only against others of its own set."""

from typing import Literal

Information = Literal["training", "closes", "previous_close", "today"]

# From the least known to the most, with the words that the report uses.
INFORMATION: dict[str, str] = {
    "training": "training months only",
    "closes": "training months and index closes",
    "previous_close": "up to the previous close",
    "today": "today's quotes included",
}
