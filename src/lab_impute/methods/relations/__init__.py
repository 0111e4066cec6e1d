"""Keeps the values of one row possible together: a part is at most its whole, and an identity's parts add up to it.

`bounds` derives what a row's results allow of its other cells. `estimates` and `draws` keep those cells within that.
"""
