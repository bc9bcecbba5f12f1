"""A Dask preload that keeps one broken TLS connection from closing the healthy ones.

Python leaves a socket's error in OpenSSL's queue for the thread, and the next connection
that must wait for data is given it: https://github.com/python/cpython/issues/148594
"""

import contextlib
import functools
import inspect
import ssl
from collections.abc import Callable

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _clearing[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return method(*arguments, **keywords)
        except ssl.SSLError:
            raise
        except OSError:
            # Python has no call that empties the queue, but does so when it raises an SSLError.
            with contextlib.suppress(ssl.SSLError):
                _SPARE.set_ciphers("")
            raise

    return call


# Dask loads this again for each client.
for name in "do_handshake", "read", "send":
    setattr(ssl.SSLSocket, name, _clearing(inspect.unwrap(getattr(ssl.SSLSocket, name))))
