"""A fit's errors on a window's test quotes, and what else is stored beside it."""
