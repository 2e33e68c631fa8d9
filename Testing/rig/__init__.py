"""Runs the modules without the desktop app: real MRML and real Qt, with the app around them imitated."""
