"""Overview."""

from evalake.dashboards import widgets


def page() -> None:
    widgets.header("Overview")
    widgets.empty("Nothing has run yet", "Try the sample bot.", "evalake demo", setup=True)
