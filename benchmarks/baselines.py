"""A stock Gaussian process, as a rival with no physics."""

import warnings

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel


def gaussian_process(train, test, observed):
    """Return the mean and the deviation at the test rows.

    The kernel is Matérn 5/2 with a length for each input, as a logarithm if it spans decades.
    """
    inputs = pd.concat([train, test]).to_numpy(float, copy=True)
    wide = inputs.max(axis=0) > 30 * np.where(inputs.min(axis=0) > 0, inputs.min(axis=0), np.inf)
    inputs[:, wide] = np.log(inputs[:, wide])
    train, test = np.split(inputs, [len(train)])
    centre, size = train.mean(axis=0), train.std(axis=0)
    kernel = ConstantKernel() * Matern(np.ones(len(size)), nu=2.5) + WhiteKernel(1e-2, (1e-8, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        process.fit((train - centre) / size, observed)
    return process.predict((test - centre) / size, return_std=True)
