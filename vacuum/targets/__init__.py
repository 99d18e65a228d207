"""Places other than this pool where machines run.

A remote machine is the same gated job on the same route. Its copy is a grid-universe job, which runs the
supervisor from a bundle and sends its outcome home in its output.
"""

LOCAL = "local"
"""The pool itself."""

REMOTE_FAULT = "Remote queue:"
"""How the shutdown message starts when the target, and not the guest, has failed."""
