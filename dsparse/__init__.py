"""scipy.sparse for matrices that outgrow one GPU."""

import importlib

import lazy_loader
import wrapt

__version__ = "0.1.0"

# The public names are in __init__.pyi. Each is imported when it is used, so `local` needs no Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Any process of a cluster may be sent a partition, and must first have learnt how to receive it.
wrapt.register_post_import_hook(
    lambda _: importlib.import_module("dsparse.collection"), "distributed"
)
