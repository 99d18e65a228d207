"""What is kept of each machine, so that an incident can be traced: disks, console log and outputs."""
