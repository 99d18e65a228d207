"""Two example experiments on the testbed's pool. The tests use the same experiments and image."""
