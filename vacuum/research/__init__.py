"""Research environments: a user's own image and script, run in a VM as one ordinary job."""
