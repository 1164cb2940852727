"""The one fused loop, the row formats that it reads, and the maths that kernels share."""
