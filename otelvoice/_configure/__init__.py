"""`configure` and `shutdown`: ready-made export, joined to whatever the app already has."""
