"""Write this directory. Run it from a checkout of commit c75bbe3, with ../contracts.py importable.

python make.py SCRATCH_DIRECTORY THIS_DIRECTORY
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from contracts import list_options, list_output_names, list_stored_fields

from sample_data.answer import answer
from tests.projects import read_rows, write_rows

scratch, target = map(Path, sys.argv[1:])
sample = Path("sample_data").resolve()
shutil.copytree(sample / "photos", scratch / "photos", dirs_exist_ok=True)
os.chdir(scratch)
os.environ["CAMTRAP_AL_LABELLER"] = "ana"


def run(*arguments):
    command = [sys.executable, "-m", "camtrap_al", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


run("init", "photos", "--seed", "3")
run("clock", "heath", "--offset", "+1h")
run("deployments", sample / "deployments.csv")
run("attributes", "add", "snow", "none", "deep")
run("suggest", "--batch", "30", "--holdout", "30", "--out", "sheet.csv")
answer(Path("sheet.csv"))
rows = [row | {"sex": "", "notes": "", "snow": ""} for row in read_rows("sheet.csv")]
animals = [row for row in rows if row["label"] != "empty" and row["purpose"] == "train"]
animals[0] |= {"scope": "burst", "count": "2", "sex": "female", "notes": "limps", "snow": "deep"}
animals[1] |= {"label": "écureuil"}
animals[2] |= {"label": "unknown"}
run("label", write_rows("sheet.csv", rows))
run("label", write_rows("slip.csv", [{"path": animals[3]["path"], "label": "wolf"}]))
run("undo")
second_opinions = [{"path": row["path"], "label": animals[4]["label"]} for row in animals[4:9]]
run("label", write_rows("ben.csv", second_opinions), "--labeller", "ben")
run("experts", "add", "ana")
run("species", "sensitive", "écureuil")
run("species", "rename", "écureuil", "red squirrel")
run("accept", "--precision", "0.5", "--draw", "10", "--out", "checks.csv")
answer(Path("checks.csv"))
run("label", "checks.csv")
run("accept")
run("suggest", "--find", animals[4]["label"], "--batch", "4", "--for", "cy", "--out", "find.csv")
run("suggest", "--finish", "--batch", "6", "--out", "open.csv")
run("export", "--format", "camtrap-dp", "--templates")
species_sheet = Path("camtrap-project/survey/species.csv")
write_rows(
    species_sheet, [row | {"scientificName": "Mammalia"} for row in read_rows(species_sheet)]
)
Path("camtrap-project/survey/project.csv").write_text(
    "field,value\ntitle,Sample\ncontact,Field station\nsamplingDesign,targeted\n"
    "captureMethod,activityDetection\nindividualAnimals,no\n"
)
run("export", "--out", target / "export.csv")
run("model", "save", target / "model.npz")
for command in ("status", "history", "clock", "agreement", "deployments"):
    (target / f"{command}.json").write_bytes(run(command, "--json"))
shutil.copy("open.csv", target)
ignored = shutil.ignore_patterns("sheets", "cache", "backups", "*.lock")
shutil.copytree("camtrap-project", target / "project", ignore=ignored)

corrections = write_rows(
    target / "corrections.csv", [{"path": rows[0]["path"], "label": "unknown"}]
)
contracts = {
    "options": list_options(),
    "stored": list_stored_fields(),
    "outputs": list_output_names(
        run,
        Path("out"),
        corrections=corrections,
        truth=sample / "answers.csv",
        path=rows[0]["path"],
    ),
}
(target / "contracts.json").write_text(json.dumps(contracts, indent=0) + "\n")
