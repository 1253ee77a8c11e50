from validation.backends.premises.meaning import Meaning

__all__ = ["Meaning"]
