"""Figures, sentences and pages, made from results files alone."""
