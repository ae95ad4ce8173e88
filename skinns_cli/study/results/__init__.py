"""The stored fits' tables, gathered for evaluation."""
