"""The pressure script's side of remote targets: their jobs, caps and reports, and the choice between them."""
