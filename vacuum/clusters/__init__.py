"""Virtual clusters: a head and its workers, as two machine types that the pressure script serves."""
