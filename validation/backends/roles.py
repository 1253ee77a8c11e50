from validation.backends.premises.roles import Roles, check_roles

__all__ = ["Roles", "check_roles"]
