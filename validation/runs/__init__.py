"""Cases, the built-in suite, sampling, execution and the run folder."""
