"""The two ways into `diagnose`: a run, or any module with a loader."""
