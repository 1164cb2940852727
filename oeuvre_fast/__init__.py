"""The current loss of a model that learns from a stream, with a confidence interval."""
