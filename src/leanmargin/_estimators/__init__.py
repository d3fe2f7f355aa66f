"""The scikit-learn face. Validation, labels and data frames stop here."""
