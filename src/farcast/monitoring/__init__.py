"""A model in production: drift, anomalies and retraining."""
