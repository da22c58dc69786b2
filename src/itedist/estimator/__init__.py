"""`ExtendedCausalForest`: the estimators for a user's own data, in scikit-learn's conventions."""
