"""`parrot_plugin`: Parrot's namespace as URLs, `parrot://SERVICE/HOST[:PORT]/path`."""

from transfer_plugins.plugin import serve


def main() -> int:
    return serve("parrot", ["parrot"])
