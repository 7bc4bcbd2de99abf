"""The names that the manual shows are available after a plain `import restorelab`."""

import re
import subprocess
import sys

import pytest

import restorelab
from tests.support import ROOT


def run_python(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()


def test_every_documented_dotted_name_resolves():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    manual = "\n".join(page.read_text("utf-8") for page in pages)
    documented = set(re.findall(r"\brestorelab(?:\.\w+)+", manual))
    assert "restorelab.process.tune_process" in documented
    names = sorted(documented | {"restorelab.presets.assemble"})  # Model cards show this one.
    # A fresh import for each name, since importing one module makes others available.
    program = f"""
import sys
for name in {names}:
    for module in [module for module in sys.modules if module.split(".")[0] == "restorelab"]:
        del sys.modules[module]
    import restorelab
    eval(name)
    print(name)
"""
    assert run_python(program) == names


def test_tune_process_runs_before_numpy_and_pytorch_are_imported():
    program = "import sys, restorelab; restorelab.process.tune_process(); print(*sys.modules)"
    assert not {"numpy", "torch"} & set(run_python(program))


@pytest.mark.parametrize("name", ["missing", "missing.name", "__wrapped__", ""])
def test_an_unknown_name_raises_attribute_error(name):
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(restorelab, name)
