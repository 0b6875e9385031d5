"""Describe the interfaces that users' scripts and databases depend on, as sets of names."""

import csv
import json
import pkgutil
import shlex
from enum import EnumType
from importlib import import_module
from typing import get_args

import msgspec
import typer

import camtrap_al
from camtrap_al.cli.app import app

JSON_COMMANDS = [
    "history", "history {path}", "clock", "species", "attributes", "experts", "agreement",
    "evaluate", "status", "accept", "deployments", "suggest --for ben --out {out}/sheet.csv",
    "label {out}/sheet.csv --dry-run", "label {corrections}", "export --out {out}/labels.csv",
    "report --out {out}/report.html",
    "simulate {truth} --policy random --budget 20 --repeats 2 --no-sweeps --jobs 1 --out {out}/sim",
]  # fmt: skip
EXPORT_COMMANDS = [
    "observations --out {out}/observations.csv", "events --out {out}/events.csv",
    "camtrapr --out {out}/camtrapr.csv", "timelapse --out {out}/timelapse.csv",
    "camera-operation --out {out}/camera-operation.csv", "camtrap-dp --out {out}/package",
    "detection-history --species 'red squirrel' --occasion 7 --out {out}/detection-history.csv",
    "megadetector --out {out}/megadetector.json", "coco --out {out}/coco.json",
]  # fmt: skip


def list_options(command=None, prefix="camtrap-al"):
    """Return every subcommand, option and option choice of `command`, each after `prefix`."""
    command = command or typer.main.get_command(app)
    names = [prefix]
    for parameter in command.params:
        for option in parameter.opts + parameter.secondary_opts:
            if option.startswith("-"):
                choices = _list_choices(parameter.type_descriptor.annotation)
                names += [f"{prefix} {option} {choice}".strip() for choice in ("", *choices)]
    for name, subcommand in getattr(command, "commands", {}).items():
        names += list_options(subcommand, f"{prefix} {name}")
    return sorted(names)


def _list_choices(annotation):
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return [choice for argument in get_args(annotation) for choice in _list_choices(argument)]


def list_key_paths(value, prefix=""):
    """Return the dotted path of every key in the JSON `value`. List items share their paths."""
    if isinstance(value, list):
        return sorted({path for item in value for path in list_key_paths(item, prefix)})
    if isinstance(value, dict):
        return sorted(
            path
            for key, item in value.items()
            for path in (prefix + key, *list_key_paths(item, f"{prefix}{key}."))
        )
    return []


def list_stored_fields():
    """Return the path of every field and enumeration value in the `state` table's JSON."""
    paths = set()
    for module in pkgutil.walk_packages(camtrap_al.__path__, "camtrap_al."):
        if not module.name.endswith("__main__"):
            for value in vars(import_module(module.name)).values():
                fields = getattr(type(value), "__dataclass_fields__", ())
                if list(fields) == ["name", "type", "default"]:
                    paths.update(
                        _list_type_paths(msgspec.inspect.type_info(value.type), value.name)
                    )
    return sorted(paths)


def _list_type_paths(info, prefix):
    yield prefix
    is_array = isinstance(info, msgspec.inspect.NamedTupleType)
    for index, field in enumerate(getattr(info, "fields", ())):
        yield from _list_type_paths(
            field.type, f"{prefix}.{index if is_array else field.encode_name}"
        )
    if isinstance(info, msgspec.inspect.EnumType):
        yield from (f"{prefix}={member.value}" for member in info.cls)
    children = [getattr(info, name, None) for name in ("item_type", "value_type")]
    for child in (*filter(None, children), *getattr(info, "types", ())):
        yield from _list_type_paths(child, prefix)


def list_output_names(run, output_directory, **values):
    """Return the JSON keys and CSV columns of every command's output, by command or file.

    `run` takes a command's arguments and returns its stdout. `values` fill the commands' fields.
    """

    def run_template(template):
        return run(*(word.format(out=output_directory, **values) for word in shlex.split(template)))

    names = {
        template: list_key_paths(json.loads(run_template(f"{template} --json")))
        for template in JSON_COMMANDS
    }
    for template in EXPORT_COMMANDS:
        run_template(f"export --format {template}")
    for file in sorted(output_directory.rglob("*")):
        name = file.relative_to(output_directory).as_posix()
        if file.suffix == ".csv":
            with file.open(encoding="utf-8-sig", newline="") as stream:
                names[name] = next(csv.reader(stream))
        elif file.suffix == ".json" and not name.startswith("sim/"):
            names[name] = list_key_paths(json.loads(file.read_bytes()))
    return names
