"""A fitted model as plain data: the `Predictor`, its stages and its head."""
