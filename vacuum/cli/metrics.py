from pathlib import Path
from wsgiref.simple_server import make_server

import click
from prometheus_client import CollectorRegistry, generate_latest, make_wsgi_app

from vacuum.cli._options import config_option
from vacuum.files import write_atomically
from vacuum.status.metrics import SiteMetrics


@click.command()
@config_option
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Replace this file.")
@click.option("--port", type=click.IntRange(1, 65535), help="Serve them over HTTP until stopped.")
@click.option("--address", default="127.0.0.1", show_default=True, help="Where to listen.")
def command(config_path: Path | None, output: Path | None, port: int | None, address: str) -> None:
    """Print Prometheus metrics, write them for the node exporter, or serve them."""
    registry = CollectorRegistry()
    registry.register(SiteMetrics())
    if port:
        # One request at a time, since HTCondor's bindings are not made for threads.
        make_server(address, port, make_wsgi_app(registry)).serve_forever()
    elif output:
        write_atomically(output, generate_latest(registry), mode=0o644)
    else:
        click.echo(generate_latest(registry), nl=False)
