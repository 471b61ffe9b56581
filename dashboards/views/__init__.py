"""One module or package per page, each with a `page()` that draws it."""
