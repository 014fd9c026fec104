"""Everything that the rest of otelvoice needs to know about one framework."""

from dataclasses import dataclass

from otelvoice._assembly.calls import CallDialect


@dataclass(frozen=True)
class Framework:
    dialect: CallDialect
    span_names: tuple[str, ...]  # all that the dialect reads
    scope: str  # the instrumentation scope of its spans
    # Without consent to record words, text attributes are dropped from its spans, except these
    # and any that do not start with one of `own_prefixes`, which are the app's labels.
    harmless_text: frozenset[str]
    own_prefixes: tuple[str, ...]
    watched_modules: tuple[str, ...]  # once one is imported, `live_module.patch` is given it
    live_module: str
