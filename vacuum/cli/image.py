import hashlib
import json
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from vacuum.cli._options import config_option, json_option
from vacuum.research.build import build
from vacuum.research.recipe import read_recipe


@click.group()
def command() -> None:
    """Make images for virtual machines."""


@command.command("build")
@click.argument("recipe", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The image to write.  [default: the recipe's name with .qcow2]",
)
@click.option("--force", is_flag=True, help="Replace an image that is already there.")
@config_option
@json_option
def build_command(
    recipe: Path, output: Path | None, force: bool, config_path: Path | None, as_json: bool
) -> None:
    """Make a bootable Debian image with cloud-init from RECIPE, and print its SHA-256."""
    wanted, output = read_recipe(recipe), (output or recipe.with_suffix(".qcow2")).absolute()
    if output.exists() and not force:  # Runs that were made with it could not be repeated.
        raise click.ClickException(f"{output} is already there; give --force to replace it")
    if not output.parent.is_dir():
        raise click.ClickException(f"there is no directory {output.parent}")
    with Console(stderr=True).status("starting") as status:
        build(wanted, output, lambda step: status.update(Text(step[:70])))
    with output.open("rb") as image:
        digest = hashlib.file_digest(image, "sha256").hexdigest()
    click.echo(json.dumps({"image": str(output), "sha256": digest}) if as_json else f"{digest}  {output}")
