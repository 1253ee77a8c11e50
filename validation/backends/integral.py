from validation.backends.premises.integral import space_of

__all__ = ["space_of"]
