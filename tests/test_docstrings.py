"""Everything that the user docs show has a docstring that passes numpydoc's validation."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import xraybow

validate = pytest.importorskip("numpydoc.validate", reason="the lint extra is not installed")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(p for p in ROOT.glob("docs/*.md") if p.name != "architecture.md")]
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES)
# No extended summary, See Also or Examples is required, and the summary follows the quotes.
OPTIONAL = {"ES01", "SA01", "EX01", "GL01"}


def shown_code():
    """The Python blocks without their comments, and the code spans of the prose."""
    blocks = re.sub(r"#.*", "", "\n".join(re.findall(r"```python\n(.*?)```", TEXT, re.S)))
    prose = re.sub(r"```.*?```", "", TEXT, flags=re.S)
    spans = re.findall(r"`([\w.]+(?:\([^`]*\))?)`", prose)
    return "\n".join([blocks, *spans])


def modules(code):
    """The package, its public modules, and any deeper ones that the code names."""
    names = {"xraybow", *(f"xraybow.{name}" for name in dir(xraybow))}
    for path in re.findall(r"\b\w+(?:\.\w+)+", code):
        parts = ["xraybow", *path.removeprefix("xraybow.").split(".")]
        names |= {".".join(parts[:count]) for count in range(2, len(parts) + 1)}
    for name in sorted(names):
        path = ROOT.joinpath(*name.split("."))
        exists = path.with_suffix(".py").exists() or (path / "__init__.py").exists()
        if exists and ("baselines" not in name or importlib.util.find_spec("torch")):
            yield importlib.import_module(name)


def ours(thing):
    is_definition = inspect.isclass(thing) or inspect.isfunction(thing)
    return is_definition and thing.__module__.startswith("xraybow.")


def shown_definitions():
    """What `xraybow` exports, every other definition that the docs name, and their methods."""
    code = shown_code()
    words = set(re.findall(r"\b[A-Za-z]\w*", code))
    found = {getattr(xraybow, name) for name in dir(xraybow) if ours(getattr(xraybow, name))}
    for module in modules(code):
        names = words.intersection(getattr(module, "__all__", dir(module)))
        found |= {getattr(module, name) for name in names if ours(getattr(module, name))}
    # A method is shown as `model.fit` or as `fit(X)`, but not by a function such as `features.fit`.
    called = {
        name for owner, name in re.findall(r"(\w*)\.(?=(\w+))", code) if owner not in dir(xraybow)
    }
    called |= set(re.findall(r"^(\w+)\(", code, re.M))
    for owner in filter(inspect.isclass, tuple(found)):
        members = (getattr(owner, name, None) for name in called if not name.startswith("_"))
        functions = (inspect.unwrap(getattr(each, "__func__", each)) for each in members)
        found |= set(filter(ours, functions))
    return sorted(f"{thing.__module__}.{thing.__qualname__}" for thing in found)


SHOWN = shown_definitions()


def test_functions_classes_and_methods_are_all_found():
    assert {
        "xraybow.features.detectors.detect",
        "xraybow.imaging.pseudo_colour",
        "xraybow.svm.kernel_svm.KernelSVM",
        "xraybow.features.frames.Frames.to_keypoints",
    } <= set(SHOWN)


@pytest.mark.parametrize("name", SHOWN)
def test_the_docstring_is_valid(name):
    errors = validate.validate(name)["errors"]
    assert [f"{code}: {message}" for code, message in errors if code not in OPTIONAL] == []
