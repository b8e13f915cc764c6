"""The convex losses in CVXPY, each with its b1 if it is linear-odd."""

import cvxpy as cp

CONVEX = {
    "hinge": (lambda z: cp.pos(1 - z), 0),
    "double_hinge": (lambda z: cp.maximum(0, (1 - z) / 2, -z), 1),
    "square": (lambda z: cp.square(1 - z) / 2, 2),
    "modified_huber": (lambda z: cp.huber(cp.pos(1 - z), 2), 4),
    "logistic": (lambda z: cp.logistic(-z), 1),
}
