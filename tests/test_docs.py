import re
from pathlib import Path

import pytest

from benchmarks.coverage import sample
from skinns_cli.models.base import Context, contracts_of, prices_of
from skinns_cli.models.settings import ModelSettings

ROOT = Path(__file__).parents[1]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    ROOT / "data/README.md",
    ROOT / "outputs/README.md",
]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_the_manual_and_the_examples_import_from_the_public_module():
    pages = [page for page in PAGES if page.name not in ("CHANGELOG.md", "development.md")]
    for path in [*pages, *ROOT.glob("examples/*.py")]:
        modules = re.findall(r"^(?:from|import) (skinns_cli\S*)", path.read_text(), re.MULTILINE)
        assert set(modules) <= {"skinns_cli.api"}, path


def test_the_developers_example_model_finds_a_known_volatility():
    text, names = (ROOT / "docs" / "development.md").read_text(), {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    model, history = names["model"].configured(ModelSettings()), sample("BSM", 0)
    (fit,) = model.fit([history], Context())
    assert fit.tensors["volatility"] == pytest.approx(0.25, abs=0.005)
    price, _ = model.predict(fit, contracts_of(history.quotes), Context())
    assert (price - prices_of(history.quotes)).abs().mean() < 0.002
