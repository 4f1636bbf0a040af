"""The flags and the printed results of each study: one module for each row of `study.STUDIES`."""
