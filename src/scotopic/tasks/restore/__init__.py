"""The restoration task: train, score and apply models that map an image to a cleaner one."""
