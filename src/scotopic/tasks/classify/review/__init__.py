"""`scotopic review`: what is wrong with the labels, and what to label next."""
