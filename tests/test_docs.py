import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

import rad_jax as rad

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


def public_functions():
    sections = runpy.run_path(ROOT / "docs/make_api.py")["sections"]()
    for owner, things in sections.items():
        for name, thing in things.items():
            if inspect.isroutine(thing) or isinstance(thing, rad.losses.Loss):
                yield pytest.param(thing, id=f"{owner}.{name}")


@pytest.mark.parametrize("function", list(public_functions()))
def test_a_public_function_documents_its_arguments_and_result_with_an_example(function):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    described = re.findall(r"^    (\w[\w, ]*): ", text.partition("Args:")[2], re.MULTILINE)
    assert signature.parameters.keys() - {"self"} <= set(", ".join(described).split(", "))
    assert "Returns:" in text or signature.return_annotation is None
    assert ">>> " in text


@pytest.mark.parametrize("name", rad.losses.NAMES)
def test_the_example_of_a_loss(name):  # Doctest collects only functions and classes.
    text, names = inspect.getdoc(rad.losses.get(name)), dict(vars(rad.losses))
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 1)
