"""Blind deconvolution of camera shake. It is from neither paper."""
