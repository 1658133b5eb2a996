"""The scikit-learn face of both models."""
