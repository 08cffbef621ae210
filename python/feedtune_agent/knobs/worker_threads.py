"""`worker_threads`: bounds the BLAS, OpenMP and OpenCV pools in a worker."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys

VARIABLES = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS OPENCV_FOR_THREADS_NUM"
LIBRARY = re.compile(r"/\S*/lib[^/\s]*(?:openblas|mkl_rt|gomp|iomp|omp)[^/\s]*\.so\S*")
# The functions that read and set a pool's size. NumPy's and SciPy's wheels rename OpenBLAS's.
FUNCTIONS = [("omp_get_max_threads", "omp_set_num_threads")]
FUNCTIONS += [("MKL_Get_Max_Threads", "MKL_Set_Num_Threads")] + [
    (f"{start}openblas_get_num_threads{end}", f"{start}openblas_set_num_threads{end}")
    for start in ("", "scipy_")
    for end in ("", "64_", "_64")
]


@functools.cache
def limit(threads: int) -> None:
    """It never raises a size: a forked worker hangs in an OpenMP pool of its parent's."""
    for name in VARIABLES.split():  # for a library that the worker has yet to load
        present = os.environ.get(name, "")
        os.environ[name] = str(min(threads, int(present) if present.isdigit() else threads))
    for path in _loaded_libraries():
        with contextlib.suppress(OSError):
            library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
            for get, put in FUNCTIONS:
                if hasattr(library, get) and getattr(library, get)() > threads:
                    getattr(library, put)(threads)
    opencv = sys.modules.get("cv2")
    if opencv is not None and opencv.getNumThreads() > threads:
        opencv.setNumThreads(threads if threads > 1 else 0)  # 1 would wait for the parent's threads


def _loaded_libraries() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        return set(LIBRARY.findall(maps.read()))
    return set()
