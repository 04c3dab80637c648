"""Draws random scenarios to measure."""
