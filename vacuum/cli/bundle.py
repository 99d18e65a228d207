from pathlib import Path

import click
from rich.console import Console

from vacuum.bundle.archives import WRITERS, file_name
from vacuum.bundle.contents import gather
from vacuum.cli._options import unused_config_option


@click.command()
@click.option(
    "--format",
    "kinds",
    type=click.Choice(list(WRITERS)),
    multiple=True,
    default=["tar.gz"],
    show_default=True,
    help="May be repeated.",
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(),
    help="The directory to write to.  [default: this one]",
)
@unused_config_option
def command(kinds: tuple[str, ...], output: Path) -> None:
    """Pack this installation, with its Python and HTCondor, for hosts that have neither."""
    contents = gather()
    output.mkdir(parents=True, exist_ok=True)
    for kind in kinds:
        path = output / file_name(kind)
        draft = path.with_name(f".{path.name}.tmp")
        try:
            with Console(stderr=True).status(f"Writing {path.name}"):
                WRITERS[kind](contents, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        click.echo(path)
