"""Benchmarks other than the networks: `./dev bench SUITE` runs one of these modules."""
