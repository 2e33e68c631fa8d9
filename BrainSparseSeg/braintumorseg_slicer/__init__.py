"""What the three Slicer modules share. The worker process imports this package too, so this file imports nothing."""
