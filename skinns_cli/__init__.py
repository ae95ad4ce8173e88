"""Structured-Knowledge-Informed Neural Networks, and the studies that test them."""
