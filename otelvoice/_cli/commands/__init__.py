"""A module for each command, named after it, with `add_arguments(parser)` and `run(options)`.

The module's docstring is its help. `--help` imports every module here, so each imports the code
that does the work inside `run`.
"""

COMMANDS = (
    "run",
    "call",
    "report",
    "check",
    "compare",
    "explain",
    "show",
    "whatif",
    "records",
    "perfetto",
    "audio",
    "endpoint",
    "serve",
    "load",
    "demo",
)
