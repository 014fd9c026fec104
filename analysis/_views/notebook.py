"""A result as Jupyter shows it."""

from typing import Any

from otelvoice.analysis._views.layout import View


class Shown(dict[str, Any]):
    """A dict in every way, which a notebook displays as the command's sentences and tables."""

    view: View

    def _repr_html_(self) -> str:
        from otelvoice.analysis._views.templating import FOLDER, render

        return render(FOLDER / "notebook.html", view=self.view).decode()
