"""NumPyro as a back end. Only `model` may be imported without it."""
