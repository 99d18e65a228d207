"""What the starter and the startd run on a worker node."""
