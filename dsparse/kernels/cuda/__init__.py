"""The CUDA backend: a .py and .cu pair per operation, compiled by NVRTC on first use."""
