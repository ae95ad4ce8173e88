"""Rates, yields and forwards: as the user gives them, or as calls and puts imply them."""
