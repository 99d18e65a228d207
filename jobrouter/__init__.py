"""Route records, and the privileged writer that turns them into JobRouter config."""
