"""What each version of Planish wrote and offered. See docs/compatibility.md."""
