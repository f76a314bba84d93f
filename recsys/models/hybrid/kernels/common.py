"""The compiler options and float32 constants that all of the hybrid's kernels use."""

import numpy as np

from recsys.numerics.jit import compile_kernel

# No reassociation: a value must not depend on whether the vector loop or its scalar remainder computed it.
kernel = compile_kernel(error_model="numpy", fastmath={"contract"})

# A Python float literal would promote an expression to float64.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
