"""One PyMC twin per exact model."""
