"""One machine on a worker node: preparing it, supervising it and reporting its outcome."""
