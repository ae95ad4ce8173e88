"""The config's `external:` key."""

from pathlib import Path

from skinns_cli.common.settings import ShorthandSettings
from skinns_cli.models.information import Information


class ExternalSettings(ShorthandSettings):
    """A file of predictions that were made elsewhere."""

    source: Path
    model: str | None = None  # whose rows to take, if the file holds several models
    information: Information = "training"  # what its maker knew, which decides its rivals
