"""One file for each family of responses, with the regression that it names."""
