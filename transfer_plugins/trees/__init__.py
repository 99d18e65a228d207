"""Remote software that looks local: a GROW-FS tree at a path of the program's choosing, with no root."""
