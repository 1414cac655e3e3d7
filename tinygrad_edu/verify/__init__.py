"""The lectures' closed forms, checked against the engine and against your own code."""
