"""The fuzz targets' seeds, and the inputs that fuzzing has found faults with. See docs/fuzzing.md."""
