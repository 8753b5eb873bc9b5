"""Approvals, from the id on a card to the one use of its answer.

`ids` makes and signs ids, `decisions` reads the answers out of a request, `matching` ties them to
what was asked, and `single_use` keeps one from counting twice.
"""
