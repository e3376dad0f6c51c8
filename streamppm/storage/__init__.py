"""The one way in which states and models reach the disk."""
