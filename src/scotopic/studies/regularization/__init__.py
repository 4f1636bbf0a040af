"""The experiments of the adversarial regularization paper, with the control that it lacks."""
