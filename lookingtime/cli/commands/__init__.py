"""Command definitions. They import their work inside each function, so that `--help` is instant."""
