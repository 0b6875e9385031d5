"""How this folder was made. Run it with commit d6a3410 installed, from that checkout.

python make.py SCRATCH_FOLDER THIS_FOLDER
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sample_data.answer import answer
from tests.projects import read_rows, write_rows

scratch, target = map(Path, sys.argv[1:])
shutil.copytree("sample_data/photos", scratch / "photos")
os.chdir(scratch)
os.environ["CAMTRAP_AL_LABELLER"] = "tester"


def run(*arguments):
    command = [sys.executable, "-m", "camtrap_al", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


run("init", "photos", "--speed", "fast", "--seed", "3")
run("clock", "heath", "--offset", "+1h")
run("suggest", "--batch", "30", "--holdout", "30", "--out", "sheet.csv")
answer(Path("sheet.csv"))
rows = read_rows("sheet.csv")
animals = [row for row in rows if row["label"] != "empty" and row["purpose"] == "train"]
for row in animals[:3]:
    row["scope"] = "burst"
animals[3] |= {"label": f"{animals[3]['label']}; écureuil", "count": "2;"}
animals[4] |= {"label": "unknown"}
run("label", write_rows("sheet.csv", rows))
run("label", write_rows("slip.csv", [{"path": animals[5]["path"], "label": "wolf"}]))
run("undo")
run("species", "rename", "écureuil", "red squirrel")
run("accept", "--precision", "0.5", "--draw", "10", "--out", "checks.csv")
answer(Path("checks.csv"))
run("label", "checks.csv")
run("accept")
run("suggest", "--batch", "6", "--holdout", "2", "--out", "open.csv")
run("export", "--out", "export.csv")
for command in ("status", "history", "clock"):
    (target / f"{command}.json").write_bytes(run(command, "--json"))
for name in ("open.csv", "export.csv"):
    shutil.copy(name, target)
bulk = shutil.ignore_patterns("sheets", "*.lock", "inputs-*")
shutil.copytree("camtrap-project", target / "project", ignore=bulk)
