import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page, examples in PAGES.items() if examples])
def test_the_examples_run_and_print_no_nan(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(PAGES[page]), {})
    plt.close("all")
    assert "nan" not in capsys.readouterr().out.lower()


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs/make_api.py")
    assert script["PAGE"].read_text("utf-8") == script["page"]()


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
