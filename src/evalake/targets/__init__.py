"""How a variant answers: a model, an endpoint, a Python function or a recording."""
