"""The portfolio study of the paper's section 6."""
