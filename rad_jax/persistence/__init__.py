"""The files that users keep: models, checkpoints, and the readers of earlier versions."""
