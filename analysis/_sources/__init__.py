"""Where turns come from. `query.Query` is the way in.

A source is one module that defines `SOURCE` (see `source.py`), and one line in `registry.py`.
Formats of spans and audio go in `files/`, formats with a row for each turn in `tables/`, and a
database or a hosted platform's export in a folder beside those.
"""
