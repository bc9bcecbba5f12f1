"""The lazy collections, and what Dask needs to know of their partitions."""

from dsparse.collection import hooks

hooks.register()
