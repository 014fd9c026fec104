import sys

from otelvoice._cli.main import main

sys.exit(main())
