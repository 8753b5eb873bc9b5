"""Lets a tool recognise a parameter of type `Run`, which is built on tools and so is above them."""


class GivenToTools:
    """A tool's parameter of this type is filled in by the run, and hidden from the model."""
