"""Events in files: reading takes, and scoring the answers of a model."""
