"""A floating-point reference for the engine's integer distances."""


def sum_squared_differences(first, second):
    """Return the sum of the squared differences of two arrays, which may broadcast."""
    return ((first.astype(float) - second) ** 2).sum()
