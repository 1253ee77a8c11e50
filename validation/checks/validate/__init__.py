"""`validate`: an exact model against its twin, as one case, a study or the suite."""
