"""Limits BLAS to one thread while this package computes."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import scipy.linalg.cython_blas  # noqa: F401  (numba's BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController


class _SharedBlasLimit:
    """A reference-counted, process-wide limit: set by the first `__enter__` and lifted by the last `__exit__`.

    threadpoolctl lets only the thread that set a limit lift it, and the first caller need not be the last. A dedicated
    thread therefore does both.
    """

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas")
        openmp_paths = [info["filepath"] for info in self.libraries.info() if info.get("threading_layer") == "openmp"]
        self.openmp_libraries = self.libraries.select(filepath=openmp_paths)
        self.lock, self.reference_count, self.cleanup = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.reference_count:
                owner_thread = self.cleanup.enter_context(ThreadPoolExecutor(1))
                limit = ExitStack()
                owner_thread.submit(lambda: limit.enter_context(self.libraries.limit(limits=1))).result()
                self.cleanup.callback(lambda: owner_thread.submit(limit.close).result())
            self.reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self.lock:
            self.reference_count -= 1
            if not self.reference_count:
                self.cleanup.close()


_shared_limit = _SharedBlasLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Hold BLAS to one thread. Use it as a context manager or a decorator, from any number of threads.

    BLAS threads would compete with this package's thread pool, and their summation order depends on their count.
    """
    # A BLAS built on OpenMP keeps a separate limit for each calling thread.
    with _shared_limit, _shared_limit.openmp_libraries.limit(limits=1):
        yield
