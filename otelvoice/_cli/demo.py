import sys
from argparse import Namespace

from otelvoice._cli.output import make_folder, say
from otelvoice._model.errors import UserError
from otelvoice._model.extras import needs_extra
from otelvoice._tracing.runtime import sdk_is_disabled
from otelvoice.analysis._table import Style


def demo(options: Namespace) -> int:
    if options.llm_model and not options.llm_url:
        raise UserError("--llm-model names a model on a server, so it needs --llm-url")
    if sdk_is_disabled():
        raise UserError("the demo measures with spans, and OTEL_SDK_DISABLED switches them off")
    with needs_extra("demo"):
        from otelvoice._demo.run import run_demo
    make_folder(options.out)
    print(run_demo(options.out, options.llm_url, options.llm_model, say, Style.of(sys.stdout)))
    return 0
