"""Measurements, tables, pictures and HTML."""
