"""Effects that vary by group: their priors, and how they are integrated out."""
