"""The experiments of the adversarial regularization paper.

They add a control that the paper lacks: supervised training at its own best learning rate.
"""
