"""Where turns come from. `query.Query` is the way in.

A source is one module that defines a format (see `source.py`), and one line in `registry.py`.
`files/` has spans and audio, `platforms/` whole calls, and `events/` the frameworks' metrics.
`rows/` gets rows out of files, and `tables/` reads rows as turns.
"""
