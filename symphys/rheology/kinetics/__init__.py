"""Thixotropy: structure that lags behind the shear rate."""
