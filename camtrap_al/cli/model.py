"""The `model save` command."""

from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli.terminal import open_project, print_result

app = typer.Typer(
    name="model", help="Carry what has been learnt to another survey.", rich_markup_mode=None
)


@app.command()
def save(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Such as season1.model.")],
) -> None:
    """Write the model to one small file, which holds no photo and no path."""
    from camtrap_al.services.prediction.saved_model import save_model

    species = save_model(open_project(context), file).model.heads.species
    print_result(f"Saved a model to {file}. It knows {', '.join(species)}.")
    print_result(f"Start another survey from it with `camtrap-al init PHOTOS --model {file}`.")
