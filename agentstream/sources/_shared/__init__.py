"""What sources of every kind are built from."""
