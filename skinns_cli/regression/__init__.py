"""Regression with a SKINN on any table of data, guided by any differentiable theory g."""
