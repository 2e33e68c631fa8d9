"""STAPLE, metrics and rater studies."""
