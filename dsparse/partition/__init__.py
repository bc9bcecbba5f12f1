"""How a matrix is cut, and the pure steps that tasks run on the pieces. No Dask."""
