"""Values that the two papers report. None of them is a measurement of this project."""

# Darban and Valipour 2022, Table 3.
GHRS = {
    "ml-100k": {"rmse": 0.887, "precision": 0.771, "recall": 0.799},
    "ml-1m": {"rmse": 0.833, "precision": 0.792, "recall": 0.838},
}

# Khalaji and Mohammadnejad 2019, Table 2: ML-100K at top 5, 10, 15, 20 and 30, in percent except for MAE.
# The row of FCNHSMRA_HRS itself is missing from the copy of the paper that this project has.
FCNHSMRA = {
    "nhsm": {
        "accuracy": (60.203, 59.373, 56.200, 55.557, 55.155),
        "precision": (91.391, 91.148, 90.962, 90.902, 90.844),
        "recall": (58.643, 51.029, 47.560, 45.486, 44.379),
        "mae": (0.756, 0.766, 0.778, 0.782, 0.789),
    },
    "pearson": {
        "accuracy": (59.537, 56.756, 55.784, 55.160, 54.762),
        "precision": (90.674, 90.352, 90.230, 90.147, 90.082),
        "recall": (54.537, 50.090, 46.790, 44.834, 42.768),
        "mae": (0.768, 0.775, 0.782, 0.787, 0.794),
    },
    "cosine": {
        "accuracy": (60.010, 57.275, 56.035, 55.073, 53.610),
        "precision": (82.020, 81.371, 80.935, 80.683, 80.441),
        "recall": (50.278, 50.206, 47.041, 45.421, 44.003),
        "mae": (0.827, 0.828, 0.829, 0.834, 0.839),
    },
    "mclaughlin": {
        "accuracy": (59.507, 57.717, 56.113, 55.734, 55.056),
        "precision": (91.098, 90.856, 90.691, 90.617, 90.550),
        "recall": (58.039, 51.015, 47.576, 45.433, 43.383),
        "mae": (0.758, 0.768, 0.778, 0.783, 0.791),
    },
    "herlocker": {
        "accuracy": (58.172, 57.002, 55.929, 55.406, 54.904),
        "precision": (90.881, 90.562, 90.500, 90.429, 90.346),
        "recall": (58.220, 50.604, 47.074, 45.136, 43.042),
        "mae": (0.777, 0.785, 0.791, 0.796, 0.803),
    },
}

# Darban and Valipour 2022: the variance of RMSE over folds in Table 3, and the choices of K in Table 2.
GHRS_RMSE_VARIANCE = {"ml-100k": 1.595e-4, "ml-1m": 2.815e-4}
GHRS_K = {
    "ml-100k": {"elbow": 8, "distortion": 37.11, "silhouette": 7, "mean_silhouette": 18.93},
    "ml-1m": {"elbow": 9, "distortion": 264.61, "silhouette": 7, "mean_silhouette": 17.53},
}

# Darban and Valipour 2022, Table 4: the RMSE that it quotes for other methods.
GHRS_QUOTES = {
    "Collaborative Topic Regression": {"ml-1m": 0.896},
    "Collaborative Deep Learning": {"ml-1m": 0.887},
    "Convolutional Matrix Factorization": {"ml-1m": 0.853},
    "Convolutional Matrix Factorization+": {"ml-1m": 0.854},
    "Robust Convolutional Matrix Factorization": {"ml-1m": 0.847},
    "RippleNet": {"ml-1m": 0.863},
    "Imputed Singular Value Decomposition": {"ml-1m": 0.85},
    "Genetic Algorithm and Gravitational Emulation": {"ml-1m": 1.087},
    "Noise Correction Based RS": {"ml-1m": 1.7},
    "DST-HRS": {"ml-1m": 0.846},
    "Autoencoder COFILS": {"ml-100k": 0.885, "ml-1m": 0.838},
    "Baseline COFILS": {"ml-100k": 0.892, "ml-1m": 0.848},
    "Kernel PCA COFILS": {"ml-100k": 0.898},
    "Slope One": {"ml-100k": 0.937, "ml-1m": 0.9},
    "Regularized SVD": {"ml-100k": 0.989, "ml-1m": 0.96},
    "Improved Regularized SVD": {"ml-100k": 0.954, "ml-1m": 0.907},
    "SVD++": {"ml-100k": 0.903, "ml-1m": 0.856},
    "Non-Negative Matrix Factorization": {"ml-100k": 0.944, "ml-1m": 0.912},
    "Bayesian Probabilistic Matrix Factorization": {"ml-100k": 0.901, "ml-1m": 0.84},
    "RBM-CF": {"ml-100k": 0.936, "ml-1m": 0.872},
    "AutoRec": {"ml-100k": 0.887, "ml-1m": 0.844},
    "Mean Field": {"ml-100k": 0.903, "ml-1m": 0.856},
}
