import re
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
}


@pytest.mark.parametrize("page", [page for page, examples in PAGES.items() if examples])
def test_the_examples_run_and_print_no_nan(page, capsys):
    exec("\n".join(PAGES[page]), {})
    plt.close("all")
    assert "nan" not in capsys.readouterr().out.lower()
