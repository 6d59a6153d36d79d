"""Times Planish beside its peers. `./dev bench` runs it."""
