"""What report.py makes of result files."""
