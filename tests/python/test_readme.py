"""The README's examples, as a new user would paste them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

README = Path(__file__).parents[2] / "README.md"


@pytest.mark.parametrize(("language", "program"), [("r", "Rscript"), ("python", sys.executable)])
def test_the_example_writes_trains_and_predicts(language, program, tmp_path):
    if not shutil.which(program):
        pytest.skip("R is not installed")
    (source,) = re.findall(rf"```{language}\n(.*?)```", README.read_text(), re.DOTALL)
    (tmp_path / "example").write_text(source)
    result = subprocess.run(
        [program, "example"], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert "prediction" in result.stdout
    assert float(re.findall(r"accuracy: ([\d.]+)", result.stdout)[-1]) > 0.8
