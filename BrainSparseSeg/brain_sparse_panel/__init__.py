"""The BrainSparseSeg module: tasks on nodes, the logic that offers them to the console, and the panel."""
