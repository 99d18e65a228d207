"""When to start machines: pure functions of what has been seen and of the time."""
