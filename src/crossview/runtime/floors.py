"""The smallest values allowed under a division, root or logarithm. Stored models depend on them."""

#: For a norm, variance or total weight, so that a zero vector stays zero when it is normalised.
MIN_NORM = 1e-12
#: For values of about 1 in float32, such as colours and correlations. Anything smaller is rounding error.
MIN_LEVEL = 1e-6
#: For a squared distance. Its scale is the model's own, so this only keeps it above zero in float32.
MIN_DISTANCE = 1e-30
