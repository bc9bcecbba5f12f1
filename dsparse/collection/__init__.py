"""The lazy collections, and everything else that knows of Dask."""

from dsparse.collection import hooks

hooks.register()
