"""Software environments: the node's own where it fits, else a container, and conda packages for the rest."""
