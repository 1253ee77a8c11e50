"""Is it right? `validate`, `diagnose` and `diff` run checks on one `Fit`, or on two."""
