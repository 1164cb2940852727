"""The compiled core: compile-time glue, vector maths, row formats and the one fused loop."""
