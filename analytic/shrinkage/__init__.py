"""References, without PyMC, for slopes that are independent under a non-conjugate prior."""
