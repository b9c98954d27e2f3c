"""Boards, releases and the rules for what fits together."""
