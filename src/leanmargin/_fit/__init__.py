"""From a task to a model: objectives, memberships, calibration, and the choice of size."""
