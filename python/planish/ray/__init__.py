"""`planish ray`: detection over a folder, and a server, on the machines of a Ray cluster. See docs/ray.md."""
