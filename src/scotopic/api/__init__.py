"""The verbs: train, evaluate and predict."""
