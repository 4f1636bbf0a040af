"""What follows the last epoch: learning from unlabelled frames, and calibration."""
