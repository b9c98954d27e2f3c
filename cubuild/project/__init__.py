"""The project file: model, loading and file patterns."""
