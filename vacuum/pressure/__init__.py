"""The pressure script, which keeps gated jobs waiting for each machine type."""
