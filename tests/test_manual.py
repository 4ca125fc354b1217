import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()


@pytest.mark.slow
def test_the_recipes_run_in_order_from_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    environment, deployment = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    Path("reach.py").write_text(environment)
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL):
        subprocess.run(["bash", "-ec", re.sub(r"pip install.*", "", block)], check=True)

    easy = json.loads(Path("runs/easy/summary.json").read_text())
    assert easy["finished_by"] == "score" and easy["info/is_success"] >= 0.95
    (task,) = json.loads(Path("report-figures/report.json").read_text())["environments"].values()
    average = {config["label"]: config["average"]["value"] for config in task["configs"]}
    assert average["Fine-tuned"] > average["From scratch"]
    exec(deployment, names := {})
    assert np.sign(names["actions"].diagonal()).tolist() == [-1, 1]  # Towards the origin.
