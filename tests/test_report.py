import re
import subprocess
import sys

import xarray as xr

from jaxcollapse.cli import main

BROKEN = """
import sys
from jaxcollapse.cli import run
from jaxcollapse.weightings.gains import Harmonic

Harmonic.gains = lambda self, memory, t, wanted: (self.scale / (1 + t * self.rate), memory)
sys.exit(run())
"""


def test_the_report_gives_every_verdict_with_its_figure_and_data(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.split("\n\n")[0].splitlines()
    verdicts = dict(line.split(maxsplit=1)[::-1] for line in lines)
    corrected = {"Theorem 2", "Proposition 1", "Proposition 2"}
    assert {title for title in verdicts if verdicts[title] != "holds"} == corrected
    assert len(verdicts) == 19

    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert len(re.findall('src="data:image/png', page)) == page.count("src=") == 19
    links = set(re.findall(r'href="(?!#|data:)(.*?)"', page))
    assert links == {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")}
    assert xr.load_dataset(tmp_path / "data" / "walk.nc")["survival"].notnull().all()


def test_a_broken_kernel_fails_its_verdict(tmp_path):
    """Gains that are one round late leave the estimate unbiased, but change its variance."""
    arguments = ["reproduce", "--out", str(tmp_path), "--only", "remark-1,theorem-1"]
    done = subprocess.run(
        [sys.executable, "-c", BROKEN, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("holds     Remark 1\nfailed    Theorem 1\n")
    assert "Failed" in (tmp_path / "index.html").read_text(encoding="utf-8")
