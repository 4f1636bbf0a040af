"""The tasks that a model can be trained for, such as classifying or restoring images.

Each task has its own folder. Code outside that folder never branches on the task.
"""
