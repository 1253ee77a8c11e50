from validation.backends.base import Arguments

__all__ = ["Arguments"]
