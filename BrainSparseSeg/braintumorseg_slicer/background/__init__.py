"""Work in a child process. Nothing here imports Slicer or Qt."""
