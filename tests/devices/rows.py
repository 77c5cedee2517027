import streamds as ds


def one_row(value, as_is=True):
    """A dataset whose one column, "x", holds a value."""
    return ds.GeneratorDataset([{"x": value}], as_is=as_is)
