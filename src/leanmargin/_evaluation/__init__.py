"""An honest account of a model: scores from rows that it did not see, with their uncertainty."""
