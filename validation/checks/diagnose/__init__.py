"""The diagnosis of one fit: one file for each thing that is looked at."""
