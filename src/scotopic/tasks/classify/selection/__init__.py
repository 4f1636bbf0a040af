"""Choose a classifier's network, method and augmentation from its training images."""
