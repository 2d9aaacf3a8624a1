"""What peers.py measures, and how. These modules need PyTorch."""
