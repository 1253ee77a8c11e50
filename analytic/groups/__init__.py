"""Effects that vary by group, and the prior of their sds and correlations."""
